// The kernel of a `PlainProductStep`. The square of threads is laid `Each` times each way over a
// tile of C. Each stage of K is loaded to registers during the one before, and passes through
// shared memory.
#pragma once

#include <cstdint>

#include "backends/common/routines/lanes.hpp"
#include "backends/common/routines/table.hpp"
#include "core/steps/portable/routine_elements.hpp"

namespace polygemm::routines {

template <Element E, int Each>
class PlainProduct {
  using Value = core::EntryOf<E>;
  static constexpr int square = 16;
  static constexpr int side = Each * square;
  static constexpr int loads = 4;  ///< By each thread, of each operand.
  static constexpr int stage_terms = loads / Each * square;
  /// The padding spreads a row over the banks.
  static constexpr int operand_bytes = stage_terms * (side + 1) * size_bytes(E);

 public:
  using Step = core::PlainProductStep;
  static constexpr int shared_bytes = 2 * operand_bytes;

  static POLYGEMM_DEVICE void run(const Step& step, simt::Shared shared) {
    const Matrix& c = step.c;
    const std::int64_t down = core::ceil_div(c.rows, side);
    const std::int64_t across = core::ceil_div(c.cols, side);
    POLYGEMM_UNROLL_BY(1)
    for (std::int64_t index = simt::block_index(); index < c.batch * down * across;
         index += simt::block_count()) {
      const std::int64_t column = index / down;
      const std::int64_t batch = c.batch == 1 ? 0 : column / across;
      const core::Position first{batch, (index - column * down) * side,
                                 (column - batch * across) * side};
      if (!step.writes_only_lower || first.col <= first.row)
        PlainProduct(step, first, shared).run_tile();
    }
  }

 private:
  POLYGEMM_DEVICE PlainProduct(const Step& step, core::Position first, simt::Shared shared)
      : step_(step), product_{step}, first_(first), shared_(shared) {}

  POLYGEMM_DEVICE void run_tile() {
    POLYGEMM_UNROLL_BY(1)
    for (int pass = 0; pass < product_.passes(); ++pass) {
      POLYGEMM_UNROLL_BY(1)
      for (std::int64_t k = -stage_terms; k < step_.b.cols; k += stage_terms) {
        if (k >= 0) {
          for_each_held(k, [&](bool is_first, Value& held, core::Position at, int offset) {
            store_entry(shared_, offset, product_.finished(is_first, pass, at, held));
          });
          simt::barrier();
        }
        for_each_held(k + stage_terms,
                      [&](bool is_first, Value& held, core::Position at, int /*offset*/) {
                        held = product_.loaded(is_first, pass, at);
                      });
        if (k < 0) continue;
        add_stage();
        simt::barrier();
      }
    }
    finish();
  }

  static POLYGEMM_DEVICE int offset_of(bool is_first, int row, int term) {
    return (is_first ? 0 : operand_bytes) + (term * (side + 1) + row) * size_bytes(E);
  }

  template <class Body>
  POLYGEMM_DEVICE void for_each_held(std::int64_t k, const Body& body) {
    POLYGEMM_UNROLL
    for (int index = 0; index < 2 * loads; ++index) {
      const bool is_first = index < loads;
      const SquarePlace place = place_in_square(is_first ? step_.a : step_.b);
      const int row = index % Each * square + place.row;
      const int term = index % loads / Each * square + place.col;
      body(is_first, held_[index],
           {first_.batch, (is_first ? first_.row : first_.col) + row, k + term},
           offset_of(is_first, row, term));
    }
  }

  POLYGEMM_DEVICE void add_stage() {
    POLYGEMM_UNROLL_BY(4)
    for (int term = 0; term < stage_terms; ++term) {
      Value of_rows[Each];
      POLYGEMM_UNROLL
      for (int down = 0; down < Each; ++down)
        of_rows[down] =
            load_entry<Value>(shared_, offset_of(true, down * square + place_.row, term));
      POLYGEMM_UNROLL
      for (int across = 0; across < Each; ++across) {
        const auto of_col =
            load_entry<Value>(shared_, offset_of(false, across * square + place_.col, term));
        POLYGEMM_UNROLL
        for (int down = 0; down < Each; ++down)
          sums_[across][down] = sums_[across][down].plus(of_rows[down], of_col);
      }
    }
  }

  POLYGEMM_DEVICE void finish() const {
    const core::CombineStep ending = product_.ending();
    const core::Combining<E> combining{ending};
    POLYGEMM_UNROLL
    for (int across = 0; across < Each; ++across) {
      const auto at = [&](int down) {
        return core::Position{first_.batch, first_.row + down * square + place_.row,
                              first_.col + across * square + place_.col};
      };
      typename core::Combining<E>::Wide before[Each];
      POLYGEMM_UNROLL
      for (int down = 0; down < Each; ++down) before[down] = combining.before(at(down));
      POLYGEMM_UNROLL
      for (int down = 0; down < Each; ++down)
        combining.finish(at(down), sums_[across][down], {}, before[down]);
    }
  }

  const Step& step_;
  core::PlainProduct<E> product_;
  core::Position first_;
  simt::Shared shared_;
  SquarePlace place_ = place_in_square(step_.c);
  Value held_[2 * loads] = {};
  Value sums_[Each][Each] = {};
};

}  // namespace polygemm::routines
