// Gathers the statistics of rows of doubles and writes their early residues, in one read. A few
// warps share a row, and hold all of it in their registers.
#pragma once

#include <cstdint>

#include "backends/common/passes/row_statistics.hpp"

namespace polygemm::common {

template <core::ResidueForm Form>
class EarlyResiduesPass {
 public:
  POLYGEMM_DEVICE EarlyResiduesPass(const RowStatisticsPlan& plan, int side, simt::Shared shared)
      : step_(plan.step),
        side_(plan.step.sides[side]),
        index_(side),
        shared_(shared),
        together_(plan.rows_together[side]),
        row_threads_(pass_threads / together_) {}

  /// This block is number `first` of the `blocks` that work on this operand.
  POLYGEMM_DEVICE void run(std::int64_t first, std::int64_t blocks) const {
    const ConstMatrix& stored = side_.numbers.stored;
    const std::int64_t lines = stored.batch * stored.rows;
    POLYGEMM_UNROLL_BY(1)
    for (std::int64_t line = first * together_; line < lines; line += blocks * together_) {
      // A warp past the last row repeats it.
      const std::int64_t own = line + simt::same_in_warp(simt::thread_index() / row_threads_);
      const std::int64_t inside = lesser(own, lines - 1);
      take_row(inside / stored.rows, inside % stored.rows, own < lines);
    }
  }

 private:
  static constexpr int held_runs = core::EarlyResidues::most_terms / pass_threads / Run::length;
  static_assert(most_early_rows * simt::lanes <= pass_threads);

  struct alignas(chunk_bytes) Pair {
    double terms[2];
  };

  [[nodiscard]] POLYGEMM_DEVICE int term_of(int run) const {
    return (run * row_threads_ + (simt::anew(simt::thread_index()) & (row_threads_ - 1))) *
           Run::length;
  }

  POLYGEMM_DEVICE void take_row(std::int64_t batch, std::int64_t row, bool is_inside) const {
    const core::Numbers& numbers = side_.numbers;
    const auto depth = static_cast<int>(numbers.depth());
    const double* const terms = static_cast<const double*>(numbers.stored.data) +
                                offset_of(numbers.stored, {batch, row, 0});
    Run held[held_runs];
    POLYGEMM_UNROLL
    for (int i = 0; i < held_runs * Run::length; i += 2) {
      const int k = term_of(i / Run::length) + i % Run::length;
      const Pair pair = k < depth ? core::load_global<Pair>(terms + k, 0) : Pair{};
      held[i / Run::length].terms[i % Run::length] = pair.terms[0];
      held[i / Run::length].terms[i % Run::length + 1] = pair.terms[1];
    }
    const auto for_each_run = [&](const auto& body) {
      POLYGEMM_UNROLL
      for (int run = 0; run < held_runs; ++run) {
        if (term_of(run) < depth) body(held[run], term_of(run));
      }
    };

    FirstReading first{};
    for_each_run([&](const Run& run, int k) { first.add(run, k); });
    first = of_whole_row(first, 0);
    auto& readings = *static_cast<core::Readings*>(place_of(side_, batch, row));
    const bool stores = term_of(0) == 0 && is_inside;
    if (stores) core::store_global(&readings.first, 0, first);
    SecondReading second{};
    if (first.is_fit(step_.limits)) {
      const std::uint32_t typical_key = first.typical_key();
      for_each_run([&](const Run& run, int /*k*/) { second.add(run, first.top(), typical_key); });
    }
    second = of_whole_row(second, statistics_shared_bytes / 2);
    if (stores) core::store_global(&readings.second, 0, second);

    if (!is_inside || !core::EarlyRow<Form>::is_wanted(step_, index_, batch, row)) return;
    const core::EarlyRow<Form> early(step_, index_, first, second);
    // The statistics ignore signs, so only now must the numbers be what a `RowReader` would give.
    const bool negates = numbers.is_conjugated != (numbers.embedding == core::Embedding::factors);
    for_each_run([&](Run run, int k) {
      POLYGEMM_UNROLL
      for (int i = 1; i < Run::length && Form == core::ResidueForm::by_2m; i += 2)
        run.terms[i] = negates ? -run.terms[i] : run.terms[i];
      early.write(run, {batch, row, k});
    });
  }

  /// The two passes use different bytes, so each one's barrier also protects the other's from the
  /// next row.
  template <class Reading>
  [[nodiscard]] POLYGEMM_DEVICE Reading of_whole_row(const Reading& own, int first_byte) const {
    const auto offset_in_shared = [&](int warp, int word) {
      return first_byte + (warp * Words<Reading>::count + word) * 8;
    };
    auto words = detail::bit_cast<Words<Reading>>(across_warp(own, 1));
    if (simt::lane() == 0) {
      POLYGEMM_UNROLL
      for (int word = 0; word < Words<Reading>::count; ++word)
        shared_.store(offset_in_shared(simt::warp(), word), words.items[word]);
    }
    simt::barrier();
    const int row_warps = row_threads_ / simt::lanes;
    Reading whole{};
    POLYGEMM_UNROLL_BY(1)
    for (int turn = 0; turn < row_warps; ++turn) {
      POLYGEMM_UNROLL
      for (int word = 0; word < Words<Reading>::count; ++word)
        words.items[word] =
            shared_.load<std::uint64_t>(offset_in_shared((simt::warp() & -row_warps) + turn, word));
      whole.add(detail::bit_cast<Reading>(words));
    }
    return whole;
  }

  const core::RowStatisticsStep& step_;
  const core::RowStatisticsStep::Side& side_;
  int index_;
  simt::Shared shared_;
  int together_;  ///< The rows that the block takes at once, a power of two.
  int row_threads_;
};

}  // namespace polygemm::common
