// The kernel of a `SwapRowsStep`. A thread block takes a strip of columns.
//
// Exchanges made in turn would each wait for memory. So the block works out where a whole *run* of
// them leaves each row that it touches, and then makes all those *moves* at once.
#pragma once

#include <cstdint>

#include "backends/common/routines/lanes.hpp"
#include "backends/common/routines/table.hpp"
#include "core/base/layout.hpp"
#include "core/steps/portable/routine_elements.hpp"

namespace polygemm::routines {

template <Element E>
class SwapRows {
  using Value = core::EntryOf<E>;
  static constexpr int most_run = block_threads / 2;
  static constexpr int cols = swapped_cols(E);

  /// Two rows that are exchanged, or a row and the one whose numbers it gets.
  struct alignas(8) Pair {
    int row;
    int other;
  };
  static constexpr int moves_offset = most_run * sizeof(Pair);

 public:
  using Step = core::SwapRowsStep;
  static constexpr int shared_bytes = moves_offset + block_threads * sizeof(Pair);

  static POLYGEMM_DEVICE void run(const Step& step, simt::Shared shared) {
    POLYGEMM_UNROLL_BY(1)
    for (std::int64_t col = std::int64_t{simt::block_index()} * cols; col < step.a.cols;
         col += std::int64_t{simt::block_count()} * cols) {
      POLYGEMM_UNROLL_BY(1)
      for (std::int64_t done = 0; done < step.count; done += most_run) {
        const auto count =
            static_cast<int>(core::lesser<std::int64_t>(step.count - done, most_run));
        find_moves(step, done, count, shared);
        move(step.a, col, count, shared);
      }
    }
  }

 private:
  static POLYGEMM_DEVICE void find_moves(const Step& step, std::int64_t done, int count,
                                         simt::Shared shared) {
    const int thread = simt::thread_index();
    if (thread < count) {
      const std::int64_t row =
          step.first + (step.reverses ? step.count - 1 - done - thread : done + thread);
      shared.store(thread * sizeof(Pair),
                   Pair{static_cast<int>(row), static_cast<int>(core::pivot_of(step, row))});
    }
    simt::barrier();
    if (thread < 2 * count) {
      const auto own = shared.load<Pair>((thread < count ? thread : thread - count) * sizeof(Pair));
      const int row = thread < count ? own.row : own.other;
      int source = row;
      POLYGEMM_UNROLL_BY(8)
      for (int turn = count - 1; turn >= 0; --turn) {
        const auto pair = shared.load<Pair>(turn * sizeof(Pair));
        source = source == pair.row ? pair.other : source == pair.other ? pair.row : source;
      }
      shared.store(moves_offset + thread * sizeof(Pair), Pair{row, source});
    }
    simt::barrier();
  }

  /// A row may have several moves, which then all bring the same numbers.
  static POLYGEMM_DEVICE void move(const Matrix& a, std::int64_t first_col, int count,
                                   simt::Shared shared) {
    constexpr int together =
        32;  // So many neighbouring threads share a column, if that is contiguous.
    const bool goes_down = core::runs_down_columns(a);
    const auto for_each_own = [&](const auto& body) {
      // Addresses that were kept across the barrier would not fit the registers.
      const unsigned thread = simt::anew(simt::thread_index()) % block_threads;
      POLYGEMM_UNROLL
      for (int turn = 0; turn < cols; ++turn) {
        const unsigned index = thread + turn * block_threads;
        const int move =
            goes_down ? index / (together * cols) * together + index % together : index / cols;
        const std::int64_t col = first_col + (goes_down ? index / together : index) % cols;
        if (move >= 2 * count || col >= a.cols) continue;
        const auto pair = shared.load<Pair>(moves_offset + move * sizeof(Pair));
        if (pair.row != pair.other) body(turn, pair, col);
      }
    };
    Value values[cols] = {};
    for_each_own([&](int turn, Pair pair, std::int64_t col) {
      values[turn] = Value::load(a.data, core::offset_of(a, {0, pair.other, col}));
    });
    simt::barrier();
    for_each_own([&](int turn, Pair pair, std::int64_t col) {
      values[turn].store(a.data, core::offset_of(a, {0, pair.row, col}));
    });
  }
};

}  // namespace polygemm::routines
