// Fills a stage by `cp.async`. The last, partial tile of K goes first, so that the copies in the
// main loop are all whole.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "backends/common/warp/geometry.hpp"
#include "backends/cuda/async.cuh"

namespace polygemm::mma {

/// Copies the first `bytes` of `Size` bytes, and fills the rest with zeros.
template <int Size>
POLYGEMM_DEVICE void copy_part_async(std::uint32_t to, const void* from, int bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(Size),
               "r"(bytes));
}

template <int Size>
POLYGEMM_DEVICE void copy_async_if(bool wanted, std::uint32_t to, const void* from) {
  // Only whole chunks can bypass the first-level cache.
  if constexpr (Size == core::chunk_bytes) {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %2, 0;\n"
        "@p cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(to),
        "l"(from), "r"(static_cast<int>(wanted)));
  } else {
    asm volatile(
        "{.reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.ca.shared.global [%0], [%1], %3;}" ::"r"(
            to),
        "l"(from), "r"(static_cast<int>(wanted)), "n"(Size));
  }
}

/// `CopyBytes` is a chunk for aligned K-major operands, or one element for operands of any strides.
template <class Geometry, int CopyBytes>
class AsyncCopies {
  static constexpr int element_bytes = Geometry::Atom::element_bytes;
  static constexpr int per_row = warp::tile_k_bytes / CopyBytes;
  static constexpr int rows_at_once = Geometry::threads / per_row;
  static constexpr int a_copies = Geometry::tile_m / rows_at_once;
  static constexpr int b_copies = Geometry::tile_n / rows_at_once;

  /// A thread's share of one operand: one position along K, in every `rows_at_once`th row. Rows
  /// beyond the edge are not copied, because the sums that they feed are never stored.
  class Source {
   public:
    POLYGEMM_DEVICE Source(const warp::ScaledMatrix& operand, const warp::TileRows& rows)
        : operand_(operand) {
      const int thread = simt::thread_index();
      row_ = thread / per_row;
      byte_ = thread % per_row * CopyBytes;
      if (CopyBytes < core::chunk_bytes && operand.row_stride_bytes < operand.k_stride_bytes) {
        // The operand is MN-major, so lanes run down the rows, yet still fill whole chunks of the
        // stage.
        constexpr int per_chunk = core::chunk_bytes / CopyBytes;
        row_ = thread / per_chunk % rows_at_once;
        byte_ = thread / (per_chunk * rows_at_once) * core::chunk_bytes +
                thread % per_chunk * CopyBytes;
      }
      rows_inside_ = rows.count - row_;
      next_ =
          rows.data + row_ * operand.row_stride_bytes + byte_ / element_bytes * k_stride_bytes();
    }

    /// Copies the last, partial tile of K to `offset` in shared memory.
    template <int Copies>
    POLYGEMM_DEVICE void copy_last(simt::Shared shared, int offset, int tile, int depth) const {
      using Unit = std::conditional_t<CopyBytes == core::chunk_bytes, simt::Chunk,
                                      core::CodeOfSize<CopyBytes>>;
      const int left = (depth - tile * Geometry::tile_k) * element_bytes - byte_;
      const std::byte* first = next_ + std::int64_t{tile} * Geometry::tile_k * k_stride_bytes();
      const std::int64_t down = rows_at_once * operand_.row_stride_bytes;
      // `cp.async` reads a partial chunk as a whole one, which in the last row may overrun the
      // allocation.
      const bool by_bytes = left > 0 && left < CopyBytes && rows_inside_ > 0 &&
                            (rows_inside_ - 1) % rows_at_once == 0;
      const int rows = left <= 0 ? 0 : by_bytes ? rows_inside_ - 1 : rows_inside_;
      POLYGEMM_UNROLL
      for (int copy = 0; copy < Copies; ++copy) {
        if (copy * rows_at_once < rows) {
          copy_part_async<CopyBytes>(shared.address_of(offset + place_of(copy)),
                                     first + copy * down, core::lesser(left, CopyBytes));
        } else {
          shared.store(offset + place_of(copy), Unit{});
        }
      }
      if (!by_bytes) return;
      const int last = rows / rows_at_once;
      POLYGEMM_UNROLL_BY(1)
      for (int byte = 0; byte < left; ++byte) {
        shared.store(offset + place_of(last) + byte, first[last * down + byte]);
      }
    }

    /// One running pointer takes far fewer registers than an offset for each copy.
    template <int Copies>
    POLYGEMM_DEVICE void copy_next(std::uint32_t to, int copy) {
      copy_async_if<CopyBytes>(copy * rows_at_once < rows_inside_, to + place_of(copy), next_);
      const std::int64_t down = rows_at_once * operand_.row_stride_bytes;
      next_ += copy + 1 < Copies ? down : Geometry::tile_k * k_stride_bytes() - (Copies - 1) * down;

      // Otherwise the compiler finds every offset before the loop, and spills them.
      asm volatile("" : "+l"(next_));
    }

    POLYGEMM_DEVICE void stop_if(bool ended) { rows_inside_ = ended ? 0 : rows_inside_; }

   private:
    [[nodiscard]] POLYGEMM_DEVICE std::int64_t k_stride_bytes() const {
      return CopyBytes == core::chunk_bytes ? element_bytes : operand_.k_stride_bytes;
    }
    /// The swizzle repeats every eight rows, so most of this is a constant.
    [[nodiscard]] POLYGEMM_DEVICE int place_of(int copy) const {
      const int down = copy * rows_at_once;
      return Geometry::offset_of(row_ + down % 8, byte_) + (down - down % 8) * warp::tile_k_bytes;
    }

    const warp::ScaledMatrix& operand_;
    const std::byte* next_;
    int row_;
    int byte_;

    int rows_inside_;  ///< The rows inside the matrix, from `row_` on.
  };

 public:
  using Arguments = warp::Arguments;
  static constexpr int count = a_copies + b_copies;
  static constexpr int arrivals = Geometry::threads;

  POLYGEMM_DEVICE AsyncCopies(const Arguments& arguments, const warp::BlockTile& tile)
      : a_(arguments.a, tile.a),
        b_(arguments.b, tile.b),
        depth_(tile.depth),
        tiles_left_((tile.depth - 1) / Geometry::tile_k) {}

  static POLYGEMM_DEVICE void publish_barriers() {}

  POLYGEMM_DEVICE void copy_first(simt::Shared shared, std::uint32_t full) {
    a_.template copy_last<a_copies>(shared, 0, tiles_left_, depth_);
    b_.template copy_last<b_copies>(shared, b_offset, tiles_left_, depth_);
    end_tile(full);
  }

  POLYGEMM_DEVICE void copy(int index, std::uint32_t stage, std::uint32_t full) {
    if (index < a_copies) {
      a_.template copy_next<a_copies>(stage, index);
    } else {
      b_.template copy_next<b_copies>(stage + b_offset, index - a_copies);
    }
    if (index == count - 1) end_tile(full);
  }

  /// These copies take the path of ordinary accesses, so the barrier orders them after the reads.
  static POLYGEMM_DEVICE void finish_reading() {}

  /// No asynchronous arrival may still be pending when the thread block exits.
  static POLYGEMM_DEVICE void finish() { cuda::wait_for_copies(); }

 private:
  static constexpr int b_offset = Geometry::tile_m * warp::tile_k_bytes;

  POLYGEMM_DEVICE void end_tile(std::uint32_t full) {
    cuda::arrive_after_copies(full);
    a_.stop_if(tiles_left_ <= 0);
    b_.stop_if(tiles_left_ <= 0);
    --tiles_left_;
  }

  Source a_;
  Source b_;
  int depth_;
  int tiles_left_;  ///< Whole tiles of K after the one being copied.
};

}  // namespace polygemm::mma
