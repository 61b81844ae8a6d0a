// Adds the outcome of a range check to the counts that `emulation_counts` reads.
#pragma once

#include <cstdint>

#include "core/steps/emulation/range_check.hpp"
#include "core/steps/emulation/verdict_tiles.hpp"
#include "core/steps/portable/atomics.hpp"
#include "core/steps/tile_verdict_steps.hpp"

namespace polygemm::core {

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
    const bool is_emulated = load_field(found.is_passed_over) == 0 ||
                             load_field(found.refusals) < step.guard.criterion.methods();
    const int outcome =
        is_emulated ? static_cast<int>(EmulationOutcome::emulated)
        : load_field(found.is_hopeless) != 0
            ? static_cast<int>(EmulationOutcome::too_spread)
            : reason_against(load_field(found.worst[0]), load_field(found.worst[1]), step.guard);
    add_atomically(&step.counts[outcome].products, step.count.products);
    add_atomically(&step.counts[outcome].elements, step.count.elements);
  }
};

struct CountTiles {
  CountTilesStep step;
  Places places{step.d.batch, step.guard.tiles.counts[0], step.guard.tiles.counts[1]};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const VerdictTiles& tiles = step.guard.tiles;
    const int spares = load_field(step.guard.range_check->spares);
    const auto is_left = [&](std::int64_t tile) {
      return fate_of(load_field(tiles.verdicts[tile].need), spares) == Fate::other;
    };
    if (spares < 0 || !is_left(index)) return;
    const Need need = load_field(tiles.verdicts[index].need);
    const EmulationOutcome outcome = need == Need::out_of_range ? EmulationOutcome::out_of_range
                                     : need == Need::too_spread ? EmulationOutcome::too_spread
                                                                : EmulationOutcome::native_better;
    EmulationCounts::Count& from = step.counts[static_cast<int>(EmulationOutcome::emulated)];
    EmulationCounts::Count& to = step.counts[static_cast<int>(outcome)];
    const Position tile = places.at(index);
    const std::int64_t tile_cols = tiles.sides[1] / (is_complex(step.d.element) ? 2 : 1);
    const std::uint64_t elements = lesser(step.d.rows - tile.row * tiles.sides[0], tiles.sides[0]) *
                                   lesser(step.d.cols - tile.col * tile_cols, tile_cols);
    add_atomically(&from.elements, -elements);
    add_atomically(&to.elements, elements);
    // A matrix's first tile speaks for it, if the fallback takes all of it.
    if (tile.row > 0 || tile.col > 0) return;
    POLYGEMM_ROLLED
    for (std::int64_t other = 1; other < tiles.counts[0] * tiles.counts[1]; ++other) {
      if (!is_left(index + other)) return;
    }
    add_atomically(&from.products, -std::uint64_t{1});
    add_atomically(&to.products, 1);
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
      const Position in_d{step.corner.batch + place.batch, step.corner.row + place.row,
                          step.corner.col + col * step.width};
      // A tile of zeros has no residues, and may hold any bytes in their place.
      if (load_field(verdict_on(step.guard.tiles, in_d)->need) == Need::nothing) continue;
      const Spread column = spread_of(1, place.batch, in_d.col);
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
