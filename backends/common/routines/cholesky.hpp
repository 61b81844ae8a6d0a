// The kernel of a `CholeskyStep`: one thread block, with the triangle in its registers.
//
// The square of threads is laid over the triangle again and again, so each has one entry of every
// *tile*. For each slab of columns, those tiles go to shared memory, where each row is taken up by
// one thread. Every group of 32 lanes holds the tile on the diagonal and one other, so it can
// factorise them without waiting for another. All threads then update the tiles to the right. The
// registers shift by one slab each time, so the loop needs no unrolling.
#pragma once

#include "backends/common/routines/lanes.hpp"
#include "backends/common/routines/table.hpp"
#include "core/steps/portable/routine_elements.hpp"

namespace polygemm::routines {

template <Element E>
class Cholesky {
  using Value = core::EntryOf<E>;
  using Root = core::Root<typename Value::Real>;
  static constexpr int slab = core::slab_side;
  static constexpr int tiles = core::most_cholesky_side(E) / slab;
  /// One more tile takes the factor of that on the diagonal, which other groups may still be
  /// reading. The padding spreads a row over the banks.
  static constexpr int pitch = (tiles + 1) * slab + 1;
  /// Each group hands round the columns of the diagonal's tile in two lines, and then their roots.
  static constexpr int lines_offset =
      core::round_up(slab * pitch * size_bytes(E), core::chunk_bytes);
  static constexpr int line_bytes = 2 * slab * size_bytes(E);
  static constexpr int group_bytes = 3 * line_bytes;
  static_assert(slab * slab == block_threads && tiles * 2 * slab <= block_threads);

 public:
  using Step = core::CholeskyStep;
  static constexpr int shared_bytes = lines_offset + tiles * group_bytes;

  static POLYGEMM_DEVICE void run(const Step& step, simt::Shared shared) {
    if (!core::has_failed(step.failure)) Cholesky(step, shared).factor();
  }

 private:
  POLYGEMM_DEVICE Cholesky(const Step& step, simt::Shared shared) : step_(step), shared_(shared) {}

  static POLYGEMM_DEVICE int offset_of(int tile, int row, int col) {
    return (col * pitch + tile * slab + row) * size_bytes(E);
  }

  /// The offset of the thread's entry in a tile on the diagonal.
  [[nodiscard]] POLYGEMM_DEVICE std::int64_t corner_at(int first) const {
    return core::offset_of(step_.a, {0, first + place_.row, first + place_.col});
  }

  POLYGEMM_DEVICE void factor() {
    POLYGEMM_UNROLL
    for (int index = 0; index < tiles * tiles; ++index) {
      const int row = index / tiles * slab + place_.row;
      const int col = index % tiles * slab + place_.col;
      if (index % tiles > index / tiles) continue;
      if (col <= row && row < side_)
        own_[index / tiles][index % tiles] = Value::load(
            step_.a.data, corner_at(0) + core::offset_of(step_.a, {0, index / tiles * slab,
                                                                   index % tiles * slab}));
    }
    POLYGEMM_UNROLL_BY(1)
    for (int first = 0; first < side_; first += slab) {
      const int left = core::ceil_div(side_ - first, slab);
      POLYGEMM_UNROLL
      for (int down = 0; down < tiles; ++down)
        store_entry(shared_, offset_of(down, place_.row, place_.col), own_[down][0]);
      simt::barrier();
      if (simt::warp() * simt::lanes / (2 * slab) < core::greater(left - 1, 1)) factor_slab(first);
      simt::barrier();
      store_slab(first);
      shift();
      if (left > 5) {
        update<tiles - 1>();
      } else if (left > 3) {
        update<core::lesser(4, tiles - 1)>();
      } else if (left > 1) {
        update<2>();
      }
      simt::barrier();
    }
  }

  POLYGEMM_DEVICE void factor_slab(int first) const {
    const int thread = simt::thread_index();
    const int lane = thread % (2 * slab);
    const int group = thread / (2 * slab);
    const int tile = lane < slab ? 0 : core::lesser(group + 1, tiles - 1);
    const bool has_own_tile = group + 1 < tiles;
    Value row[slab];
    POLYGEMM_UNROLL
    for (int col = 0; col < slab; ++col)
      row[col] = load_entry<Value>(shared_, offset_of(has_own_tile ? tile : 0, lane % slab, col));
    const int lines = lines_offset + group * group_bytes;
    const int own_root_at = lines + 2 * line_bytes + lane % slab * int{sizeof(Root)};
    POLYGEMM_UNROLL
    for (int col = 0; col < slab; ++col) {
      const int line = lines + col % 2 * line_bytes;
      store_entry(shared_, line + lane * size_bytes(E), row[col]);
      simt::warp_barrier();
      const auto pivot = load_entry<Value>(shared_, line + col * size_bytes(E)).real();
      if (lane == col) shared_.store(own_root_at, pivot);
      // What lies above the diagonal is never used, and a zero would take the division's slow path.
      const Value ratio = core::over_pivot(lane > col ? row[col] : Value::from(1, 1), pivot);
      for_each_in_line<Value, slab>(shared_, line, col + 1, [&](int later, Value entry) {
        row[later] = row[later].minus(ratio, entry.conjugate());
        // A compiler that put this off would have to keep every line, and would spill them.
        for (auto& part : row[later].part) part = simt::here(part);
      });
    }
    const auto own_pivot = lane < slab ? shared_.load<typename Value::Real>(own_root_at) : 1;
    const int failed = slab - static_cast<int>(largest_in_warp(own_pivot > 0 ? 0 : slab - lane));
    const Root own_root = Root::of(own_pivot);
    if (lane < slab) shared_.store(own_root_at, own_root);
    simt::warp_barrier();
    POLYGEMM_UNROLL
    for (int col = 0; col < slab; ++col) {
      const Value scaled =
          row[col] * shared_.load<Root>(lines + 2 * line_bytes + col * int{sizeof(Root)}).inverse;
      row[col] = lane == col ? Value::from(own_root.diagonal) : scaled;
    }
    if (simt::thread_index() == 0 && first + failed < core::lesser(first + slab, side_))
      core::record(step_.failure, first + failed);
    if (lane < slab ? group > 0 : !has_own_tile) return;
    POLYGEMM_UNROLL
    for (int col = 0; col < slab; ++col)
      store_entry(shared_, offset_of(lane < slab ? tiles : tile, lane % slab, col), row[col]);
  }

  POLYGEMM_DEVICE void store_slab(int first) const {
    const std::int64_t corner = corner_at(first);
    POLYGEMM_UNROLL
    for (int down = 0; down < tiles; ++down) {
      const int row = first + down * slab + place_.row;
      const int col = first + place_.col;
      if (col > row || row >= side_) continue;
      load_entry<Value>(shared_, offset_of(down == 0 ? tiles : down, place_.row, place_.col))
          .store(step_.a.data, corner + down * slab * step_.a.row_stride);
    }
  }

  POLYGEMM_DEVICE void shift() {
    POLYGEMM_UNROLL
    for (int index = 0; index < tiles * tiles; ++index) {
      const int down = index / tiles;
      const int across = index % tiles;
      if (across <= down)
        own_[down][across] = down + 1 < tiles ? own_[down + 1][across + 1] : Value{};
    }
  }

  /// What it leaves beyond the triangle is never stored.
  template <int Count>
  POLYGEMM_DEVICE void update() {
    POLYGEMM_UNROLL_BY(4)
    for (int col = 0; col < slab; ++col) {
      Value of_rows[Count];
      POLYGEMM_UNROLL
      for (int down = 0; down < Count; ++down)
        of_rows[down] = load_entry<Value>(shared_, offset_of(down + 1, place_.row, col));
      POLYGEMM_UNROLL
      for (int across = 0; across < Count; ++across) {
        const Value of_col =
            load_entry<Value>(shared_, offset_of(across + 1, place_.col, col)).conjugate();
        POLYGEMM_UNROLL
        for (int down = 0; down < Count; ++down) {
          if (down >= across) own_[down][across] = own_[down][across].minus(of_rows[down], of_col);
        }
      }
    }
  }

  const Step& step_;
  simt::Shared shared_;
  int side_ = static_cast<int>(step_.a.rows);
  SquarePlace place_ = place_in_square(step_.a);
  Value own_[tiles][tiles] = {};
};

}  // namespace polygemm::routines
