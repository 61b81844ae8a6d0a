// Gathers the row statistics of both operands on a GPU. A thread block reads its few rows twice, so
// the second pass finds them in cache. It leaves its readings for a second kernel, because turning
// them into statistics takes one thread microseconds, while the others would wait.
#pragma once

#include <array>
#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/table.hpp"
#include "backends/common/simt.hpp"
#include "core/steps/emulation/row_statistics.hpp"
#include "core/steps/emulation/verdict_tiles.hpp"

namespace polygemm::common {

POLYGEMM_DEVICE void* place_of(const core::RowStatisticsStep::Side& side, std::int64_t batch,
                               std::int64_t stored_row) {
  return side.statistics.data +
         index_of(side.statistics, batch, stored_row * copies_of_each_row(side.numbers));
}

template <class Reading>
struct Words {
  static constexpr int count = sizeof(Reading) / 8;
  std::uint64_t items[count];
};

/// Adds up the readings of all lanes that are a multiple of `distance` apart.
template <class Reading>
POLYGEMM_DEVICE Reading across_warp(Reading reading, int distance) {
  POLYGEMM_UNROLL_BY(1)
  for (; distance < simt::lanes; distance *= 2) {
    auto words = detail::bit_cast<Words<Reading>>(reading);
    POLYGEMM_UNROLL
    for (std::uint64_t& word : words.items) word = simt::shuffle_xor(word, distance);
    reading.add(detail::bit_cast<Reading>(words));
  }
  return reading;
}

class RowStatisticsPass {
 public:
  POLYGEMM_DEVICE RowStatisticsPass(const RowStatisticsPlan& plan, int side, simt::Shared shared)
      : step_(plan.step),
        side_(plan.step.sides[side]),
        shared_(shared),
        together_(plan.rows_together[side]) {}

  /// This block is number `first` of the `blocks` that work on this operand.
  POLYGEMM_DEVICE void run(std::int64_t first, std::int64_t blocks) const {
    const ConstMatrix& stored = side_.numbers.stored;
    const std::int64_t lines = stored.batch * stored.rows;
    POLYGEMM_UNROLL_BY(1)
    for (std::int64_t line = first * together_; line < lines; line += blocks * together_) {
      // A thread past the last row repeats it.
      const std::int64_t own = lesser(line + (simt::thread_index() & (together_ - 1)), lines - 1);
      measure_row(own / stored.rows, own % stored.rows,
                  line + (simt::thread_index() & (together_ - 1)) < lines);
    }
  }

 private:
  static constexpr int warps = pass_threads / simt::lanes;

  POLYGEMM_DEVICE void measure_row(std::int64_t batch, std::int64_t row, bool is_inside) const {
    const RowReader reader(side_.numbers, batch, row * copies_of_each_row(side_.numbers));
    const int step = pass_threads / together_ * Run::length;
    const auto for_each_run = [&](const auto& body) {
      POLYGEMM_UNROLL_BY(1)
      for (int k = simt::thread_index() / together_ * Run::length; k < side_.numbers.depth();
           k += step)
        body(reader.run(k), k);
    };
    FirstReading first{};
    for_each_run([&](const Run& run, int k) { first.add(run, k); });
    share(first, 0);
    first = merged<FirstReading>(0);
    const auto readings = [&] { return static_cast<core::Readings*>(place_of(side_, batch, row)); };
    const bool stores = simt::thread_index() < together_ && is_inside;
    if (stores) core::store_global(&readings()->first, 0, first);
    SecondReading second{};
    if (first.is_fit(step_.limits)) {
      const std::uint32_t typical_key = first.typical_key();
      for_each_run([&](const Run& run, int /*k*/) { second.add(run, first.top(), typical_key); });
    }
    share(second, statistics_shared_bytes / 2);
    if (stores)
      core::store_global(&readings()->second, 0,
                         merged<SecondReading>(statistics_shared_bytes / 2));
  }

  template <class Reading>
  [[nodiscard]] POLYGEMM_DEVICE int offset_of(int warp, int word) const {
    const int row = simt::lane() & (together_ - 1);
    return ((warp * Words<Reading>::count + word) * most_statistics_rows + row) * 8;
  }

  /// Reduces within each warp, and leaves the partial results in shared memory. The two passes use
  /// different bytes, so each pass's barrier also protects the other's bytes from the next row.
  template <class Reading>
  POLYGEMM_DEVICE void share(Reading reading, int first_byte) const {
    static_assert(2 * sizeof(Reading) * warps * most_statistics_rows <= statistics_shared_bytes);
    const auto words = detail::bit_cast<Words<Reading>>(across_warp(reading, together_));
    if (simt::lane() < together_) {
      POLYGEMM_UNROLL
      for (int word = 0; word < Words<Reading>::count; ++word)
        shared_.store(first_byte + offset_of<Reading>(simt::warp(), word), words.items[word]);
    }
    simt::barrier();
  }

  /// The result for this thread's whole row, once all warps have shared their parts.
  template <class Reading>
  [[nodiscard]] POLYGEMM_DEVICE Reading merged(int first_byte) const {
    Reading whole{};
    POLYGEMM_UNROLL_BY(2)
    for (int warp = 0; warp < warps; ++warp) {
      Words<Reading> words;
      POLYGEMM_UNROLL
      for (int word = 0; word < Words<Reading>::count; ++word)
        words.items[word] =
            shared_.load<std::uint64_t>(first_byte + offset_of<Reading>(warp, word));
      whole.add(detail::bit_cast<Reading>(words));
    }
    return whole;
  }

  const core::RowStatisticsStep& step_;
  const core::RowStatisticsStep::Side& side_;
  simt::Shared shared_;
  /// The rows that the block takes at once, a power of two. Adjacent threads take different rows.
  int together_;
};

template <class Pass>
POLYGEMM_DEVICE void run_row_statistics(const RowStatisticsPlan& plan, simt::Shared shared) {
  if (!holds(plan.step.predicate)) return;
  const bool is_first = simt::block_index() < plan.first_blocks;
  Pass(plan, is_first ? 0 : 1, shared)
      .run(simt::block_index() - (is_first ? 0 : plan.first_blocks),
           is_first ? plan.first_blocks : simt::block_count() - plan.first_blocks);
}

using SpreadWords = std::array<std::uint32_t, core::Spread::fields>;

/// The worst of a warp's rows, with one field in each of its first lanes, so that the atomics
/// overlap.
POLYGEMM_DEVICE std::uint32_t field_of_worst(const SpreadWords& words) {
  std::uint32_t own = 0;
  POLYGEMM_UNROLL
  for (int field = 0; field < core::Spread::fields; ++field) {
    std::uint32_t word = words[field];
    POLYGEMM_UNROLL
    for (int distance = 1; distance < simt::lanes; distance *= 2)
      word = greater(word, simt::shuffle_xor(word, distance));
    own = field == simt::lane() ? word : own;
  }
  return own;
}

/// The second kernel. Each thread takes a row, and a warp's rows are all of one operand.
POLYGEMM_DEVICE void finish_row_statistics(const RowStatisticsPlan& plan) {
  const core::RowStatisticsStep& step = plan.step;
  if (!holds(step.predicate)) return;
  const int index = simt::block_index() < plan.first_blocks ? 0 : 1;
  const core::RowStatisticsStep::Side& side = step.sides[index];
  const ConstMatrix& stored = side.numbers.stored;
  const std::int64_t lines = stored.batch * stored.rows;
  const std::int64_t blocks =
      index == 0 ? plan.first_blocks : simt::block_count() - plan.first_blocks;
  const std::int64_t block = simt::block_index() - (index == 0 ? 0 : plan.first_blocks);
  const auto band_of_line = [&](std::int64_t line) {
    const std::int64_t row = line % stored.rows * copies_of_each_row(side.numbers);
    return reinterpret_cast<std::uint32_t*>(
        band_at(step.tiles, index, line / stored.rows, band_of(step.tiles, index, row)));
  };
  POLYGEMM_UNROLL_BY(1)
  for (std::int64_t first = block * pass_threads + simt::thread_index() - simt::lane();
       first < lines; first += blocks * pass_threads) {
    const std::int64_t line = first + simt::lane();
    core::RowStatistics statistics{};
    if (line < lines) {
      const std::int64_t batch = line / stored.rows;
      const std::int64_t row = line % stored.rows;
      if (side.kept != nullptr) {
        statistics = core::load_global<core::RowStatistics>(side.kept, line);
      } else {
        const auto readings = core::load_global<core::Readings>(place_of(side, batch, row), 0);
        statistics = statistics_of(step, side, readings.first, readings.second);
      }
      store_statistics(step, side, batch, row, statistics);
    }
    const auto words = detail::bit_cast<SpreadWords>(statistics.spread);
    const std::uint32_t worst = field_of_worst(words);
    const bool has_field = simt::lane() < core::Spread::fields;
    if (has_field) {
      simt::raise_to(
          reinterpret_cast<std::uint32_t*>(&step.range_check->worst[index]) + simt::lane(), worst);
    }
    if (step.tiles.verdicts == nullptr) continue;
    std::uint32_t* const band = band_of_line(first);
    if (band == band_of_line(lesser(first + simt::lanes, lines) - 1)) {
      if (has_field) simt::raise_to(band + simt::lane(), worst);
    } else if (line < lines) {
      std::uint32_t* const own_band = band_of_line(line);
      POLYGEMM_UNROLL
      for (int field = 0; field < core::Spread::fields; ++field)
        simt::raise_to(own_band + field, words[field]);
    }
  }
}

}  // namespace polygemm::common
