// The *direct loop*, for matrices too small to fill a tile of `TileLoop`. Each warp computes one
// atom's tile of D, and reads its fragments straight from global memory, at any strides. The loop
// has no shared memory and no barrier, so a processor holds dozens of matrices at once, and those
// hide each other's latency. Where D has too few tiles for that, several warps split one tile's K.
//
// Its atoms are as loop.hpp describes them, but must read only whole 16-byte chunks. An atom that
// promotes its accumulators does so in `end_tile`.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/warp/direct_finish.hpp"
#include "backends/common/warp/element_epilogue.hpp"
#include "backends/common/warp/global_rows.hpp"
#include "backends/common/warp/group_epilogue.hpp"
#include "backends/common/warp/matrix_stream.hpp"

namespace polygemm::warp {

template <class Atom, BlockShape Shape>
class DirectLoop {
  static constexpr int tile_k = tile_k_bytes / Atom::element_bytes;
  static constexpr bool may_stream = Shape.splits == 1 && Atom::element_bytes < 8;
  static_assert(Shape.m == Atom::m && Shape.n == Atom::n);

 public:
  using Arguments = warp::Arguments;
  static constexpr int threads = Shape.warps() * simt::lanes;
  static constexpr int per_processor = Shape.per_processor;
  static constexpr int shared_bytes = Shape.split_bytes(sizeof(typename Atom::Sum));
  static constexpr int element_bytes = Atom::element_bytes;

  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    const auto& grid = arguments.grid;
    const std::uint32_t index = arguments.first_tile +
                                simt::block_index() * Shape.tiles_per_block() +
                                simt::same_in_warp(simt::warp() / Shape.splits);
    if (index >= grid.count() || !core::holds(arguments.predicate)) return;
    const std::uint32_t line = index / grid.cols;
    const std::uint32_t together = may_stream ? arguments.matrices_per_warp : 1;
    const BlockTile tile =
        tile_at(arguments, {line / grid.rows * together, line % grid.rows, index % grid.cols});
    if constexpr (may_stream) {
      if (together > 1) return MatrixStream<Atom>(arguments, tile).run();
    }
    run_tile(arguments, tile, shared);
  }

  static POLYGEMM_DEVICE void run_tile(const Arguments& arguments, const BlockTile& tile,
                                       simt::Shared shared) {
    constexpr int stride = Shape.splits * tile_k;
    static_assert(largest_extent + stride <= std::int64_t{1} << 31);
    const int split = Shape.splits == 1 ? 0 : simt::same_in_warp(simt::warp());
    typename Atom::Sums sums = {};
    POLYGEMM_UNROLL_BY(1)
    for (int k = split * tile_k; k < tile.depth; k += stride) {
      if constexpr (Shape.splits > 1) prefetch(arguments, tile, k);
      typename Atom::A a[Atom::steps];
      typename Atom::B b[Atom::steps];
      const int bytes = core::lesser(tile.depth - k, tile_k) * Atom::element_bytes;
      read_steps(arguments.a, tile.a, k, bytes,
                 [&](const auto& rows, int step) { a[step] = Atom::read_a(rows, step); });
      read_steps(arguments.b, tile.b, k, bytes,
                 [&](const auto& rows, int step) { b[step] = Atom::read_b(rows, step); });
      POLYGEMM_UNROLL
      for (int turn = 0; turn < Atom::steps * Atom::parts; ++turn) {
        const int step = turn / Atom::parts;
        Atom::multiply(sums, a[step], b[step], {step, turn % Atom::parts});
      }
      if constexpr (requires { Atom::end_tile(sums); }) Atom::end_tile(sums);
    }
    if constexpr (Shape.splits > 1) add_splits(sums, split, shared);
    if (split == 0) finish(arguments, tile, sums);
  }

 private:
  using Sum = typename Atom::Sum;
  static constexpr int sum_count = Atom::runs * Atom::run;

  /// Prefetches the warp's next tiles of K, with a lane for each row of A and of B.
  static POLYGEMM_DEVICE void prefetch(const Arguments& arguments, const BlockTile& tile, int k) {
    constexpr int stride = Shape.splits * tile_k;
    constexpr int turns_ahead = 3;
    const bool is_a = simt::lane() < Shape.m;
    const int row = simt::lane() - (is_a ? 0 : Shape.m);
    const ScaledMatrix& a = arguments.a;
    const ScaledMatrix& b = arguments.b;
    if (row >= (is_a ? tile.a.count : tile.b.count) || (is_a ? a.span_bytes : b.span_bytes) == 0)
      return;
    const std::byte* const line =
        is_a ? tile.a.data + row * a.row_stride_bytes : tile.b.data + row * b.row_stride_bytes;
    POLYGEMM_UNROLL
    for (int turn = 1; turn <= turns_ahead; ++turn) {
      if ((turn == turns_ahead || k < stride) && turn * stride < tile.depth - k)
        simt::prefetch(line + std::int64_t{k + turn * stride} * element_bytes);
    }
  }

  /// Adds the accumulators of the warps that split K, in order. The first warp gets the total.
  static POLYGEMM_DEVICE void add_splits(typename Atom::Sums& sums, int split,
                                         simt::Shared shared) {
    const auto place = [](int other, int index) {
      return (((other - 1) * sum_count + index) * simt::lanes + simt::lane()) * int{sizeof(Sum)};
    };
    POLYGEMM_UNROLL
    for (int index = 0; index < sum_count; ++index) {
      if (split > 0) shared.store<Sum>(place(split, index), sums[index]);
    }
    simt::barrier();
    if (split > 0) return;
    POLYGEMM_UNROLL_BY(3)
    for (int other = 1; other < Shape.splits; ++other) {
      POLYGEMM_UNROLL
      for (int index = 0; index < sum_count; ++index)
        sums[index] += shared.load<Sum>(place(other, index));
    }
  }

  template <class Read>
  static POLYGEMM_DEVICE void read_steps(const ScaledMatrix& operand, TileRows rows, int k,
                                         int bytes, const Read& read) {
    // With one-byte elements there are no registers for addresses hoisted out of the loop.
    if constexpr (element_bytes == 1) rows.count = simt::anew(rows.count);
    with_global_rows<element_bytes>(operand, rows, k, bytes, [&](const auto& source) {
      POLYGEMM_UNROLL
      for (int step = 0; step < Atom::steps; ++step) read(source, step);
    });
  }

  static POLYGEMM_DEVICE void finish(const Arguments& arguments, const BlockTile& tile,
                                     const typename Atom::Sums& sums) {
    if constexpr (Shape.takes_groups()) {
      if (arguments.has_post_ops) {
        GroupEpilogue group_epilogue(arguments);
        for_each_sum_left<Atom>(
            tile, sums, 0, [&](core::Position at, Sum sum) { group_epilogue.finish(at, sum); });
        return group_epilogue.raise_amax();
      }
    }
    if constexpr (fuses_post_ops(Shape, element_bytes)) {
      if (arguments.has_post_ops) return finish_with_post_ops<Atom>(arguments, tile, sums);
    }
    const core::Epilogue& epilogue = arguments.epilogue;
    const Element output = epilogue.d.element;
    std::uint32_t done = 0;  // A bit for each sum that has been stored.
    if constexpr (sizeof(Sum) == 8) {
      if (arguments.c_is_like_d && output == Element::f64)
        done = finish_as<Element::f64>(arguments, tile, sums);
    } else if (arguments.c_is_like_d && !arguments.needs_double) {
      if (output == Element::f32) done = finish_as<Element::f32>(arguments, tile, sums);
      if (output == Element::bf16) done = finish_as<Element::bf16>(arguments, tile, sums);
      if (output == Element::f16) done = finish_as<Element::f16>(arguments, tile, sums);
    }
    finish_in_double<Atom>(epilogue, tile, sums, done);
  }

  /// Stores the sums whose factor is in range, and returns a bit for each that needs no more work.
  template <Element E>
  static POLYGEMM_DEVICE std::uint32_t finish_as(const Arguments& arguments, const BlockTile& tile,
                                                 const typename Atom::Sums& sums) {
    const core::Epilogue& epilogue = arguments.epilogue;
    const ElementEpilogue<E> element_epilogue{epilogue};
    const bool is_scaled = epilogue.a_scales.data != nullptr || epilogue.b_scales.data != nullptr;
    const auto plain_factor = element_epilogue.factor_of(1, 1);
    const bool in_vectors =
        arguments.moves_vectors && !is_scaled && element_epilogue.is_usable(plain_factor);
    std::uint32_t done = (1U << sum_count) - 1;
    POLYGEMM_UNROLL
    for (int run = 0; run < Atom::runs; ++run) {
      const Place place = Atom::place_of(run);
      if (place.row >= tile.a.count) continue;
      core::Position at{tile.batch, tile.a.first + place.row, tile.b.first + place.col};
      Sum neighbours[Atom::run];
      POLYGEMM_UNROLL
      for (int i = 0; i < Atom::run; ++i) neighbours[i] = sums[run * Atom::run + i];
      if (in_vectors && place.col + Atom::run <= tile.b.count) {
        element_epilogue.finish_vector(element_epilogue.c_at(at), element_epilogue.d_at(at),
                                       neighbours, plain_factor);
        continue;
      }
      const float row_scale = core::scale_of(epilogue.a_scales, at.batch, at.row);
      POLYGEMM_UNROLL
      for (int i = 0; i < Atom::run; ++i, ++at.col) {
        if (place.col + i >= tile.b.count) continue;
        const auto factor = element_epilogue.factor_of(
            row_scale, core::scale_of(epilogue.b_scales, at.batch, at.col));
        if (element_epilogue.is_usable(factor)) {
          element_epilogue.finish(at, neighbours[i], factor);
        } else {
          done &= ~(1U << (run * Atom::run + i));
        }
      }
    }
    return done;
  }
};

}  // namespace polygemm::warp
