// The kernel of a `CholeskyStep`: one thread block, with the triangle in its registers.
//
// The threads form a square of 16 x 16, which is laid over the triangle again and again, so each
// has one entry of every *tile*. For each column, its owners put it in shared memory. After one
// barrier, every thread scales what it needs of that, and updates its entries to the right. Columns
// take two buffers in turn.
#pragma once

#include <cmath>

#include "backends/common/routines/lanes.hpp"
#include "backends/common/routines/table.hpp"
#include "core/base/layout.hpp"
#include "core/steps/portable/routine_elements.hpp"

namespace polygemm::routines {

template <Element E>
class Cholesky {
  using Value = core::EntryOf<E>;
  using Real = typename Value::Real;
  static constexpr int tile_side = 16;
  static constexpr int tiles = core::most_triangle_side / tile_side;
  static constexpr int column_bytes = core::most_triangle_side * size_bytes(E);
  static_assert(tile_side * tile_side == block_threads);

 public:
  using Step = core::CholeskyStep;
  static constexpr int shared_bytes = 2 * column_bytes;

  static POLYGEMM_DEVICE void run(const Step& step, simt::Shared shared) {
    if (!core::has_failed(step.failure)) Cholesky(step, shared).factor();
  }

 private:
  POLYGEMM_DEVICE Cholesky(const Step& step, simt::Shared shared) : step_(step), shared_(shared) {}

  template <class Body>
  POLYGEMM_DEVICE void for_each_own(const Body& body) {
    POLYGEMM_UNROLL
    for (int index = 0; index < tiles * tiles; ++index) {
      const int row = index / tiles * tile_side + row_;
      const int col = index % tiles * tile_side + col_;
      if (index % tiles <= index / tiles && col <= row && row < side_)
        body(own_[index / tiles][index % tiles], core::offset_of(step_.a, {0, row, col}),
             row == col);
    }
  }

  POLYGEMM_DEVICE void factor() {
    for_each_own([&](Value& value, std::int64_t offset, bool /*is_on_diagonal*/) {
      value = Value::load(step_.a.data, offset);
    });
    bool goes_on = true;
    POLYGEMM_UNROLL
    for (int tile = 0; tile < tiles; ++tile) {
      const int count = core::lesser(side_ - tile * tile_side, tile_side);
      POLYGEMM_UNROLL_BY(1)
      for (int col = 0; col < count && goes_on; ++col) goes_on = eliminate(tile, col);
    }
    for_each_own([&](Value& value, std::int64_t offset, bool is_on_diagonal) {
      (is_on_diagonal ? Value::from(value.real()) : value).store(step_.a.data, offset);
    });
  }

  /// Returns false, in every thread, if the pivot is not positive.
  POLYGEMM_DEVICE bool eliminate(int tile, int col) {
    const auto offset_of = [&](int down, int row) {
      return col % 2 * column_bytes + (down * tile_side + row) * size_bytes(E);
    };
    if (col_ == col) {
      POLYGEMM_UNROLL
      for (int down = 0; down < tiles; ++down) {
        if (down >= tile) store_entry(shared_, offset_of(down, row_), own_[down][tile]);
      }
    }
    simt::barrier();
    const Real pivot = load_entry<Value>(shared_, offset_of(tile, col)).real();
    if (!(pivot > 0)) {
      if (simt::thread_index() == 0) core::record(step_.failure, tile * tile_side + col);
      return false;
    }
    const Real root = std::sqrt(pivot);
    const Real inverse = 1 / root;
    Value of_rows[tiles] = {};
    POLYGEMM_UNROLL
    for (int down = 0; down < tiles; ++down) {
      if (down >= tile) of_rows[down] = load_entry<Value>(shared_, offset_of(down, row_)) * inverse;
    }
    POLYGEMM_UNROLL
    for (int across = 0; across < tiles; ++across) {
      if (across < tile) continue;
      const Value of_col =
          (load_entry<Value>(shared_, offset_of(across, col_)) * inverse).conjugate();
      POLYGEMM_UNROLL
      for (int down = 0; down < tiles; ++down) {
        if (down < across) continue;
        Value& own = own_[down][across];
        if (across > tile || col_ > col) {
          own = own.minus(of_rows[down], of_col);
        } else if (col_ == col) {
          own = down == tile && row_ == col ? Value::from(root) : of_rows[down];
        }
      }
    }
    return true;
  }

  const Step& step_;
  simt::Shared shared_;
  int side_ = static_cast<int>(step_.a.rows);
  bool goes_down_ = core::runs_down_columns(step_.a);
  /// The thread's place in each tile. What it holds above the diagonal is never stored.
  int row_ = goes_down_ ? simt::thread_index() % tile_side : simt::thread_index() / tile_side;
  int col_ = goes_down_ ? simt::thread_index() / tile_side : simt::thread_index() % tile_side;
  Value own_[tiles][tiles] = {};
};

}  // namespace polygemm::routines
