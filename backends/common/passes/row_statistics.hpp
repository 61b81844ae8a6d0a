// Gathers the row statistics of both operands on a GPU. A thread block reads its few rows twice, so
// the second pass finds them in cache.
#pragma once

#include <array>
#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/table.hpp"
#include "backends/common/simt.hpp"
#include "core/steps/emulation/row_statistics.hpp"

namespace polygemm::common {

class RowStatisticsPass {
 public:
  POLYGEMM_DEVICE RowStatisticsPass(const RowStatisticsPlan& plan, int side, simt::Shared shared)
      : step_(plan.step),
        side_(plan.step.sides[side]),
        worst_(reinterpret_cast<std::uint32_t*>(&plan.step.range_check->worst[side])),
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
        body(reader.run(k));
    };
    FirstReading first{};
    for_each_run([&](const Run& run) { first.add(run); });
    share(first, 0);
    first = merged<FirstReading>(0);
    SecondReading second{};
    if (first.is_fit(step_.limits)) {
      const std::uint32_t typical_key = first.typical_key();
      for_each_run([&](const Run& run) { second.add(run, first.top(), typical_key); });
    }
    share(second, statistics_shared_bytes / 2);
    if (simt::warp() != 0) return;
    const core::RowStatistics statistics =
        statistics_of(step_, side_, first, merged<SecondReading>(statistics_shared_bytes / 2));
    if (simt::lane() < together_ && is_inside)
      store_statistics(step_, side_, batch, row, statistics);
    raise_worst(statistics.spread);
  }

  /// Merges the block's rows into the operand's worst `Spread`. Each field goes to its own lane, so
  /// that the atomics overlap.
  POLYGEMM_DEVICE void raise_worst(const core::Spread& spread) const {
    auto words = detail::bit_cast<std::array<std::uint32_t, core::Spread::fields>>(spread);
    POLYGEMM_UNROLL_BY(1)
    for (int distance = 1; distance < together_; distance *= 2) {
      POLYGEMM_UNROLL
      for (std::uint32_t& word : words) word = greater(word, simt::shuffle_xor(word, distance));
    }
    std::uint32_t own = 0;
    POLYGEMM_UNROLL
    for (int field = 0; field < core::Spread::fields; ++field)
      own = field == simt::lane() ? words[field] : own;
    if (simt::lane() < core::Spread::fields) simt::raise_to(worst_ + simt::lane(), own);
  }

  template <class Reading>
  struct Words {
    static constexpr int count = sizeof(Reading) / 8;
    static_assert(2 * sizeof(Reading) * warps * most_statistics_rows <= statistics_shared_bytes);
    std::uint64_t items[count];
  };

  template <class Reading>
  [[nodiscard]] POLYGEMM_DEVICE int offset_of(int warp, int word) const {
    const int row = simt::lane() & (together_ - 1);
    return ((warp * Words<Reading>::count + word) * most_statistics_rows + row) * 8;
  }

  /// Reduces within each warp, and leaves the partial results in shared memory. The two passes use
  /// different bytes, so each pass's barrier also protects the other's bytes from the next row.
  template <class Reading>
  POLYGEMM_DEVICE void share(Reading reading, int first_byte) const {
    POLYGEMM_UNROLL_BY(1)
    for (int distance = together_; distance < simt::lanes; distance *= 2) {
      auto words = detail::bit_cast<Words<Reading>>(reading);
      POLYGEMM_UNROLL
      for (std::uint64_t& word : words.items) word = simt::shuffle_xor(word, distance);
      reading.add(detail::bit_cast<Reading>(words));
    }
    const auto words = detail::bit_cast<Words<Reading>>(reading);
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
  std::uint32_t* worst_;
  simt::Shared shared_;
  /// The rows that the block takes at once, a power of two. Adjacent threads take different rows.
  int together_;
};

POLYGEMM_DEVICE void run_row_statistics(const RowStatisticsPlan& plan, simt::Shared shared) {
  const bool is_first = simt::block_index() < plan.first_blocks;
  RowStatisticsPass(plan, is_first ? 0 : 1, shared)
      .run(simt::block_index() - (is_first ? 0 : plan.first_blocks),
           is_first ? plan.first_blocks : simt::block_count() - plan.first_blocks);
}

}  // namespace polygemm::common
