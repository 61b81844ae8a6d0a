// Adds the outcome of a range check to the counts that `emulation_counts` reads.
#pragma once

#include <cstdint>

#include "core/steps/emulation/range_check.hpp"

namespace polygemm::core {

POLYGEMM_HD void add_atomically(std::uint64_t* word, std::uint64_t amount) {
  watch_access(word, sizeof *word, true);
#ifdef __CUDA_ARCH__
  atomicAdd(reinterpret_cast<unsigned long long*>(word), amount);
#else
  __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
#endif
}

/// Why the range check did not pass this row and column.
POLYGEMM_HD int reason_against(const Spread& a, const Spread& b, const ElementRangeCheck& guard) {
  if (guard.criterion.tries_three_parts) {
    return static_cast<int>(fits_three_parts(a, b, guard.criterion)
                                ? EmulationOutcome::native_better
                                : EmulationOutcome::out_of_range);
  }
  const double resolution = load_field(guard.range_check->resolution);
  const EmulationOutcome reason = !is_in_range(a, b, guard.criterion)
                                      ? EmulationOutcome::out_of_range
                                  : ruling_on(a, b, resolution, guard.criterion) == Ruling::refused
                                      ? EmulationOutcome::too_spread
                                      : EmulationOutcome::native_better;
  return static_cast<int>(reason);
}

struct CountProducts {
  CountProductsStep step;

  [[nodiscard]] static POLYGEMM_HD std::int64_t items() { return 1; }

  POLYGEMM_HD void run(std::int64_t /*index*/) const {
    const RangeCheckResult& found = *step.guard.range_check;
    const int outcome =
        step.guards_elements || load_field(found.refusals) < step.guard.criterion.methods()
            ? static_cast<int>(EmulationOutcome::emulated)
            : reason_against(load_field(found.worst[0]), load_field(found.worst[1]), step.guard);
    add_atomically(&step.counts[outcome].products, step.count.products);
    add_atomically(&step.counts[outcome].elements, step.count.elements);
  }
};

/// An item takes a piece of a row of D.
struct CountMarks {
  static constexpr int piece = 64;

  CountMarksStep step;
  Places places{step.marks.batch, step.marks.rows, ceil_div(step.marks.cols, piece)};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position place = places.at(index);
    const Spread row = spread_of(0, place.batch, step.corner.row + place.row);
    // Registers cannot be indexed at run time, so each outcome counts in a byte of one word.
    std::uint64_t tally = 0;
    POLYGEMM_ROLLED
    for (std::int64_t col = place.col * piece;
         col < lesser(step.marks.cols, (place.col + 1) * piece); ++col) {
      const std::int64_t offset = offset_of(step.marks, {place.batch, place.row, col});
      if (load_global<std::uint8_t>(step.marks.data, offset) != ChainsStep::mark) continue;
      const Spread column = spread_of(1, place.batch, step.corner.col + col * step.width);
      tally += std::uint64_t{1} << 8 * reason_against(row, column, step.guard);
    }
    POLYGEMM_ROLLED
    for (int outcome = 0; tally != 0; ++outcome, tally >>= 8) {
      const std::uint64_t elements = tally & 0xff;
      if (elements == 0) continue;
      add_atomically(&step.counts[outcome].elements, elements);
      add_atomically(&step.counts[static_cast<int>(EmulationOutcome::emulated)].elements,
                     -elements);
    }
  }

 private:
  [[nodiscard]] POLYGEMM_HD Spread spread_of(int side, std::int64_t batch, std::int64_t row) const {
    const RowStatisticsArray& statistics = step.guard.statistics[side];
    return load_field(statistics.data[index_of(statistics, step.corner.batch + batch, row)]).spread;
  }
};

}  // namespace polygemm::core
