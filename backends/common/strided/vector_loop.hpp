// The loop for a D of very few columns: dot products, a matrix times a vector, and the Gram matrix
// of a few long vectors. Memory limits them all, so each element of the first operand is loaded
// once, straight into a register.
//
// Neighbouring threads take `row_threads` consecutive rows, and then consecutive terms of K. One
// shape therefore has coalesced loads for a K-major operand, and another for an M-major one. The
// *slices*, which are the threads that share a row, take the terms in turn. Their sums are added as
// a binary tree, neighbours first, so the bits do not depend on the width of a warp.
#pragma once

#include "backends/common/strided/finish.hpp"
#include "backends/common/strided/joining.hpp"
#include "backends/common/strided/register_tile.hpp"

namespace polygemm::strided {

template <Element E, core::StridedShape Shape>
class VectorLoop {
  using Tile = RegisterTile<E, Shape.rows, Shape.cols, Shape.terms>;
  using Sum = typename Tile::Sum;
  static constexpr int row_threads = Shape.row_threads;
  static constexpr int slices = Shape.slices();
  static constexpr int own_sums = Shape.rows * Shape.cols;
  static constexpr int tile_sums = own_sums * row_threads;
  /// The slices that shuffles add up, and the groups of those that shared memory then adds.
  static constexpr int in_warp = core::greater(simt::lanes / row_threads, 1);
  static constexpr int groups = slices / in_warp;
  static_assert(tile_sums <= Shape.threads);
  static_assert(core::greater(groups* tile_sums, Shape.threads) * sizeof(Sum) <=
                Shape.shared_bytes);

 public:
  static POLYGEMM_DEVICE void run_tile(const Arguments& arguments, int index, simt::Shared shared) {
    const Work work = work_at(arguments, index);
    const int row = simt::thread_index() % row_threads;
    const int slice = simt::thread_index() / row_threads;
    const int rows = core::ceil_div(work.rows - row, row_threads);
    const auto& a = arguments.a;
    const auto& b = arguments.b;
    Tile tile;
    tile.add({work.a + row * a.row_stride + slice * a.col_stride, row_threads * a.row_stride,
              slices * a.col_stride, rows},
             {work.b + slice * b.col_stride, b.row_stride, slices * b.col_stride, work.cols},
             core::ceil_div(work.depth - slice, slices), arguments.conjugates_b);
    POLYGEMM_UNROLL
    for (int own = 0; own < own_sums; ++own) {
      const Sum sum = added_in_warp(tile.sums[own / Shape.rows][own % Shape.rows]);
      if (slice % in_warp == 0)
        shared.store(place_of(slice / in_warp, own * row_threads + row), sum);
    }
    simt::barrier();
    if (simt::thread_index() < tile_sums)
      finish(arguments.output, work, added_groups<groups>(0, shared));
    if (arguments.join.arrivals != nullptr) join(arguments, index, shared);
    simt::barrier();
  }

 private:
  static POLYGEMM_DEVICE int place_of(int group, int sum) {
    return (group * tile_sums + sum) * int{sizeof(Sum)};
  }

  static POLYGEMM_DEVICE Sum added_in_warp(Sum sum) {
    using Real = typename Tile::Real;
    using Bits = core::CodeOfSize<sizeof(Real)>;
    POLYGEMM_UNROLL
    for (int distance = row_threads; distance < simt::lanes; distance *= 2) {
      POLYGEMM_UNROLL
      for (Real& part : sum.parts)
        part += detail::bit_cast<Real>(simt::shuffle_xor(detail::bit_cast<Bits>(part), distance));
    }
    return sum;
  }

  template <int Count>
  static POLYGEMM_DEVICE Sum added_groups(int first, simt::Shared shared) {
    if constexpr (Count == 1) {
      return shared.load<Sum>(place_of(first, simt::thread_index()));
    } else {
      return added_groups<Count / 2>(first, shared) +
             added_groups<Count / 2>(first + Count / 2, shared);
    }
  }

  /// The element of the tile that the thread finishes. Those beyond the tile's count repeat them.
  static POLYGEMM_DEVICE Destination own_element(const Output& output, const Work& work) {
    const int thread = simt::anew(simt::thread_index());
    const int row = thread % (Shape.rows * row_threads);
    const int col = thread % tile_sums / (Shape.rows * row_threads);
    return {row < work.rows && col < work.cols,
            output.d.at(work.matrix, work.row + row, work.col + col),
            output.c.at(work.matrix, work.row + row, work.col + col)};
  }

  static POLYGEMM_DEVICE void finish(const Output& output, const Work& work, Sum sum) {
    const Sum sums[] = {sum};
    Finish<E, typename Tile::Real>::store(output, sums,
                                          [&](int /*index*/) { return own_element(output, work); });
  }

  static POLYGEMM_DEVICE void join(const Arguments& arguments, int index, simt::Shared shared) {
    using Joining = strided::Joining<Sum, tile_sums, Shape.threads>;
    const Join& join = arguments.join;
    // The tiles of the first split are those of the product.
    const int tile = simt::anew(index) % (arguments.batch * arguments.tiles.per_matrix.value());
    if (!Joining::arrives_last(join.arrivals + tile, join.splits, shared)) return;
    const Work work = work_at(arguments, tile);
    const Destination first = own_element(arguments.output, work);
    const Sum total = Joining::total_of(first.d, arguments.batch * arguments.output.d.batch_stride,
                                        first.is_inside ? join.splits : 0, shared);
    if (simt::thread_index() < tile_sums) finish(join.output, work, total);
  }
};

}  // namespace polygemm::strided
