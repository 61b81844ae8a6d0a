// A `ChainsStep` on a GPU. A thread block takes a square of D, and skips it if all of it passed the
// range check. For doubted elements, the block first sums |A||B| to decide whether they need a
// chain.
//
//   Shared memory   [first operand's terms, by K and then by row] [the second's] [a flag per warp]
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/fused_terms.hpp"
#include "backends/common/passes/table.hpp"
#include "backends/common/simt.hpp"
#include "core/steps/emulation/chained_elements.hpp"

namespace polygemm::common {

class Chains {
 public:
  POLYGEMM_DEVICE Chains(const core::ChainsStep& step, simt::Shared shared)
      : step_(step), shared_(shared) {}

  POLYGEMM_DEVICE void run() const {
    const std::int64_t down = ceil_div(step_.marks.rows, chains_side);
    const std::int64_t across = ceil_div(step_.marks.cols, chains_side);
    POLYGEMM_UNROLL_BY(1)
    for (std::int64_t index = simt::block_index(); index < step_.marks.batch * down * across;
         index += simt::block_count()) {
      // Skewing the columns spreads both a refused row and a refused column over the blocks.
      const std::int64_t row = index / across % down;
      run_square({step_.corner.batch + index / across / down, step_.corner.row + row * chains_side,
                  step_.corner.col + (index + row) % across * chains_side});
    }
  }

 private:
  static constexpr int each = Neighbours::count;  ///< A thread takes a square of this side.
  static constexpr int threads_across = chains_side / each;
  static constexpr int glance_bits = 3;  ///< The first look at |A||B| takes an eighth of K.
  static constexpr int flag_offset = chains_shared_bytes - chunk_bytes;
  static_assert(threads_across * threads_across == pass_threads &&
                2 * chains_side * chains_depth == pass_threads * Run::length);

  struct alignas(chunk_bytes) Pair {
    double terms[2];
  };

  static POLYGEMM_DEVICE int own_row() { return simt::thread_index() / threads_across * each; }
  static POLYGEMM_DEVICE int own_col() { return simt::thread_index() % threads_across * each; }
  static POLYGEMM_DEVICE int offset_of(int side, int k, int row) {
    return ((side * chains_depth + k) * chains_side + row) * 8;
  }
  static POLYGEMM_DEVICE int waiting_offset(int sum) {
    return (sum * pass_threads + simt::thread_index()) * 8;
  }

  POLYGEMM_DEVICE void run_square(Position corner) const {
    const ChainedElements elements(step_);
    const auto first_of = [&](int row) {
      return Position{corner.batch, corner.row + own_row() + row, corner.col + own_col()};
    };
    unsigned refused = 0;
    unsigned doubted = 0;
    POLYGEMM_UNROLL_BY(1)
    for (int row = 0; row < each; ++row) {
      const Rulings rulings = elements.rulings_at(first_of(row));
      refused |= rulings.refused << row * each;
      doubted |= rulings.doubted << row * each;
    }
    // Most doubted elements pass after a few terms, since |A||B| only grows. Three rounds share one
    // loop to save code and registers: part of |A||B|, all of it, and the chains.
    POLYGEMM_UNROLL_BY(1)
    for (int round = 0; round < 3; ++round) {
      const bool of_magnitudes = round < 2;
      const unsigned wanted = of_magnitudes ? doubted : refused;
      if (!holds_in_any_thread(wanted != 0)) continue;
      Neighbours rows[each] = {};
      const auto [first, end] = elements.terms_of(corner, chains_side);
      const std::int64_t stop = first + ((end - first) >> (round == 0 ? glance_bits : 0));
      POLYGEMM_UNROLL_BY(1)
      for (std::int64_t k = first; k < stop; k += chains_depth) {
        stage(corner, k, of_magnitudes);
        simt::barrier();
        if (wanted != 0)
          add_terms(rows, static_cast<int>(lesser(step_.sides[0].depth() - k, chains_depth)));
        simt::barrier();
      }
      // The epilogue needs many registers, so half of the sums are parked in shared memory.
      POLYGEMM_UNROLL
      for (int i = 0; i < 2 * each; ++i)
        shared_.store(waiting_offset(i), rows[2 + i / each].sums[i % each]);
      POLYGEMM_UNROLL_BY(1)
      for (int row = 0; row < each; ++row) {
        const unsigned own = wanted >> row * each & Neighbours::all;
        if (of_magnitudes) {
          const unsigned left = elements.refused_among(first_of(row), rows[0], own, round == 1);
          doubted &= ~((own & ~left) << row * each);
          if (round == 1) refused |= left << row * each;
        } else {
          raise_amax(step_.post_ops.amax, elements.finish(first_of(row), rows[0], own));
        }
        // Registers cannot be indexed at run time.
        rows[0] = rows[1];
        POLYGEMM_UNROLL
        for (int i = 0; i < each; ++i)
          rows[1].sums[i] = shared_.load<double>(waiting_offset(row % 2 * each + i));
      }
    }
  }

  [[nodiscard]] POLYGEMM_DEVICE bool holds_in_any_thread(bool holds) const {
    std::uint32_t any = holds ? 1 : 0;
    for (int distance = 1; distance < simt::lanes; distance *= 2)
      any |= simt::shuffle_xor(any, distance);
    if (simt::lane() == 0)
      shared_.store(flag_offset + 2 * simt::warp(), static_cast<std::uint16_t>(any));
    simt::barrier();
    for (int warp = 0; warp < pass_threads / simt::lanes; ++warp)
      any |= shared_.load<std::uint16_t>(flag_offset + 2 * warp);
    simt::barrier();
    return any != 0;
  }

  POLYGEMM_DEVICE void stage(Position corner, std::int64_t k, bool of_magnitudes) const {
    const int side = simt::thread_index() / (pass_threads / 2);
    const int row = simt::thread_index() % chains_side;
    const int first_k = simt::thread_index() % (pass_threads / 2) / chains_side * Run::length;
    const core::Numbers& numbers = step_.sides[side];
    const std::int64_t line =
        lesser((side == 0 ? corner.row : corner.col) + row, numbers.rows() - 1);
    const Run run = RowReader(numbers, corner.batch, line).run(k + first_k);
    POLYGEMM_UNROLL
    for (int i = 0; i < Run::length; ++i)
      shared_.store(offset_of(side, first_k + i, row),
                    of_magnitudes ? fabs(run.terms[i]) : run.terms[i]);
  }

  POLYGEMM_DEVICE void add_terms(Neighbours (&rows)[each], int count) const {
    POLYGEMM_UNROLL_BY(2)
    for (int k = 0; k < count; ++k) {
      const Pair a[] = {shared_.load<Pair>(offset_of(0, k, own_row())),
                        shared_.load<Pair>(offset_of(0, k, own_row() + 2))};
      const Pair b[] = {shared_.load<Pair>(offset_of(1, k, own_col())),
                        shared_.load<Pair>(offset_of(1, k, own_col() + 2))};
      POLYGEMM_UNROLL
      for (int i = 0; i < each * each; ++i) {
        double& sum = rows[i / each].sums[i % each];
        sum = fma(a[i / each / 2].terms[i / each % 2], b[i % each / 2].terms[i % 2], sum);
      }
    }
  }

  const core::ChainsStep& step_;
  simt::Shared shared_;
};

}  // namespace polygemm::common
