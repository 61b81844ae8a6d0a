// The kernel of a `TriangleStep`. A thread block takes a few whole columns of B.
//
// It goes through A a slab of columns at a time. The slab and its rows of B pass through shared
// memory, and are loaded during the slab before. In a solve, one thread for each column of B then
// substitutes within those rows. After that, all threads add the slab's terms to the sums of the
// rows below, which they hold in registers. The registers shift by one slab each time, so the loop
// needs no unrolling.
#pragma once

#include "backends/common/routines/lanes.hpp"
#include "backends/common/routines/table.hpp"
#include "core/base/layout.hpp"
#include "core/steps/portable/routine_elements.hpp"

namespace polygemm::routines {

template <Element E, bool Solves>
class Triangle {
  using Value = core::EntryOf<E>;
  using Reciprocal = core::Reciprocal<Value>;
  static constexpr int side = core::most_triangle_side;
  static constexpr int slab = core::slab_side;
  static constexpr int slabs = side / slab;
  static constexpr int cols = triangle_cols(E);
  static constexpr int own_cols = cols / slab;
  // The padding of each pitch spreads the other axis over the banks.
  static constexpr int a_pitch = side + EntryChunk<Value>::count;
  static constexpr int b_offset = slab * a_pitch * size_bytes(E);
  static constexpr int reciprocals_offset = b_offset + slab * (cols + 1) * size_bytes(E);
  static_assert(slab * slab == block_threads);

 public:
  using Step = core::TriangleStep;
  static constexpr int shared_bytes = reciprocals_offset + side * sizeof(Reciprocal);

  static POLYGEMM_DEVICE void run(const Step& step, simt::Shared shared) {
    const std::int64_t across = core::ceil_div(step.b.cols, cols);
    POLYGEMM_UNROLL_BY(1)
    for (std::int64_t index = simt::block_index(); index < step.b.batch * across;
         index += simt::block_count()) {
      const std::int64_t batch = step.b.batch == 1 ? 0 : index / across;
      Triangle(step, batch, (index - batch * across) * cols, shared).run_slabs();
    }
  }

 private:
  POLYGEMM_DEVICE Triangle(const Step& step, std::int64_t batch, std::int64_t first_col,
                           simt::Shared shared)
      : step_(step), access_{step, batch}, first_col_(first_col), shared_(shared) {}

  POLYGEMM_DEVICE void run_slabs() {
    load(0);
    const int thread = simt::thread_index();
    if (Solves && thread < side)
      shared_.store(reciprocals_offset + thread * int{sizeof(Reciprocal)},
                    Reciprocal(access_.a(thread, thread).conjugate(step_.conjugates)));
    POLYGEMM_UNROLL_BY(1)
    for (int first = 0; first < access_.side(); first += slab) {
      const int left = core::ceil_div(access_.side() - first, slab);
      write();
      simt::barrier();
      if (left > 1) load(first + slab);
      if constexpr (Solves) {
        if (thread < cols) substitute(first);
        simt::barrier();
      }
      finish_rows(first);
      add_to_rows_below(left);
      simt::barrier();
    }
  }

  static POLYGEMM_DEVICE int in_a(int row, int col) {
    return (col * a_pitch + row) * size_bytes(E);
  }
  static POLYGEMM_DEVICE int in_b(int row, int col) {
    return b_offset + (row * (cols + 1) + col) * size_bytes(E);
  }

  /// Calls `body` for those of the thread's columns of B that have its row of a slab.
  template <class Body>
  POLYGEMM_DEVICE void for_each_in_b(int first, const Body& body) const {
    POLYGEMM_UNROLL
    for (int index = 0; index < own_cols; ++index) {
      if (first + of_b_.row < side_ && of_b_.col + index * slab < cols_)
        body(index, b_corner_ + first * b_down_ + index * slab * step_.b.col_stride);
    }
  }

  POLYGEMM_DEVICE void load(int first) {
    POLYGEMM_UNROLL
    for (Value& value : held_b_) value = {};
    for_each_in_b(first, [&](int index, std::int64_t offset) {
      held_b_[index] = Value::load(step_.b.data, offset);
    });
    std::int64_t offset = a_corner_ + first * a_diagonal_;
    const int rows_left = side_ - first - of_a_.row;
    held_a_[0] = Value::from(of_a_.row == of_a_.col ? 1 : 0);
    if (rows_left > 0 && of_a_.col + (step_.is_unit ? 1 : 0) <= of_a_.row)
      held_a_[0] = Value::load(step_.a.data, offset);
    POLYGEMM_UNROLL
    for (int below = 1; below < slabs; ++below) {
      offset += a_slab_down_;
      if (below * slab < rows_left) held_a_[below] = Value::load(step_.a.data, offset);
    }
  }

  POLYGEMM_DEVICE void write() const {
    POLYGEMM_UNROLL
    for (int below = 0; below < slabs; ++below) {
      const Value value = held_a_[below].conjugate(step_.conjugates);
      store_entry(shared_, in_a(below * slab + of_a_.row, of_a_.col), Solves ? -value : value);
    }
    POLYGEMM_UNROLL
    for (int index = 0; index < own_cols; ++index) {
      store_entry(shared_, in_b(of_b_.row, of_b_.col + index * slab),
                  Solves ? sums_[0][index].plus_scaled(step_.alpha, held_b_[index])
                         : held_b_[index].scaled(step_.alpha));
    }
  }

  POLYGEMM_DEVICE void substitute(int first) const {
    const int own = simt::thread_index();
    Value x[slab];
    POLYGEMM_UNROLL
    for (int row = 0; row < slab; ++row) x[row] = load_entry<Value>(shared_, in_b(row, own));
    POLYGEMM_UNROLL
    for (int col = 0; col < slab; ++col) {
      x[col] =
          shared_.load<Reciprocal>(reciprocals_offset + (first + col) * int{sizeof(Reciprocal)})
              .times(x[col]);
      for_each_in_line<Value, slab>(shared_, in_a(0, col), col + 1, [&](int row, Value factor) {
        x[row] = x[row].plus(factor, x[col]);
      });
    }
    POLYGEMM_UNROLL
    for (int row = 0; row < slab; ++row) store_entry(shared_, in_b(row, own), x[row]);
  }

  [[nodiscard]] POLYGEMM_DEVICE Value known(int row, int index) const {
    return load_entry<Value>(shared_, in_b(row, of_b_.col + index * slab));
  }

  POLYGEMM_DEVICE void finish_rows(int first) {
    if constexpr (!Solves) {
      POLYGEMM_UNROLL
      for (int col = 0; col < slab; ++col) {
        const auto factor = load_entry<Value>(shared_, in_a(of_b_.row, col));
        POLYGEMM_UNROLL
        for (int index = 0; index < own_cols; ++index) {
          const Value sum = sums_[0][index].plus(factor, known(col, index));
          if (col <= of_b_.row) sums_[0][index] = sum;
        }
      }
    }
    for_each_in_b(first, [&](int index, std::int64_t offset) {
      (Solves ? known(of_b_.row, index) : sums_[0][index]).store(step_.b.data, offset);
    });
  }

  /// The rows beyond the triangle get sums too, which are never stored.
  POLYGEMM_DEVICE void add_to_rows_below(int slabs_left) {
    POLYGEMM_UNROLL
    for (int index = 0; index < (slabs - 1) * own_cols; ++index)
      sums_[index / own_cols][index % own_cols] = sums_[index / own_cols + 1][index % own_cols];
    if (slabs_left > 5) return add_to_slabs<7>();
    if (slabs_left > 3) return add_to_slabs<4>();
    if (slabs_left > 1) add_to_slabs<2>();
  }

  template <int Count>
  POLYGEMM_DEVICE void add_to_slabs() {
    POLYGEMM_UNROLL_BY(4)
    for (int col = 0; col < slab; ++col) {
      Value x[own_cols];
      POLYGEMM_UNROLL
      for (int index = 0; index < own_cols; ++index) x[index] = known(col, index);
      POLYGEMM_UNROLL
      for (int below = 0; below < Count; ++below) {
        const auto factor = load_entry<Value>(shared_, in_a((below + 1) * slab + of_b_.row, col));
        POLYGEMM_UNROLL
        for (int index = 0; index < own_cols; ++index)
          sums_[below][index] = sums_[below][index].plus(factor, x[index]);
      }
    }
  }

  const Step& step_;
  core::TriangleAccess<Value> access_;
  std::int64_t first_col_;
  simt::Shared shared_;
  SquarePlace of_a_ = place_in_square(step_.a);
  SquarePlace of_b_ = place_in_square(step_.b);
  int side_ = access_.side();
  int cols_ = static_cast<int>(core::lesser<std::int64_t>(step_.b.cols - first_col_, cols));
  /// The offsets of the thread's first entries, and the strides from there on.
  int direction_ = step_.is_upper ? -1 : 1;
  std::int64_t a_corner_ = access_.offset_in_a(of_a_.row, of_a_.col);
  std::int64_t a_diagonal_ = direction_ * (step_.a.row_stride + step_.a.col_stride);
  std::int64_t a_slab_down_ = direction_ * step_.a.row_stride * slab;
  std::int64_t b_corner_ = access_.offset_in_b(of_b_.row, first_col_ + of_b_.col);
  std::int64_t b_down_ = direction_ * step_.b.row_stride;
  Value sums_[slabs][own_cols] = {};
  Value held_a_[slabs] = {};
  Value held_b_[own_cols] = {};
};

}  // namespace polygemm::routines
