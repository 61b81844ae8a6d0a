// The loop for matrices too small to fill a tile of `TileLoop`. Each warp takes one atom's block of
// D, and reads its fragments straight from global memory, at any strides. There is no shared memory
// and no barrier, so a processor holds dozens of matrices at once, and those hide each other's
// latency.
//
// Its atoms are those of loop.hpp, but must read nothing but whole chunks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/warp/finisher.hpp"
#include "backends/common/warp/global_rows.hpp"

namespace polygemm::warp {

template <class Atom, BlockShape Shape>
class DirectLoop {
  static constexpr int tile_k = tile_k_bytes / Atom::element_bytes;
  static_assert(Shape.m == Atom::m && Shape.n == Atom::n);

 public:
  using Arguments = warp::Arguments;
  static constexpr int threads = Shape.warps() * simt::lanes;
  static constexpr int per_processor = Shape.per_processor;
  static constexpr int shared_bytes = 0;
  static constexpr int element_bytes = Atom::element_bytes;

  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    const auto& grid = arguments.grid;
    const std::uint32_t index = arguments.first_tile + simt::block_index() * Shape.warps() +
                                simt::same_in_warp(simt::warp());
    if (index >= grid.count() || !common::is_open(arguments.gate)) return;
    const std::uint32_t line = index / grid.cols;
    run_tile(arguments, tile_at(arguments, {line / grid.rows, line % grid.rows, index % grid.cols}),
             shared);
  }

  static POLYGEMM_DEVICE void run_tile(const Arguments& arguments, const BlockTile& tile,
                                       simt::Shared /*shared*/) {
    typename Atom::Sums sums = {};
    POLYGEMM_UNROLL_BY(1)
    for (int k = 0; k < tile.depth; k += tile_k) {
      typename Atom::A a[Atom::steps];
      typename Atom::B b[Atom::steps];
      const int bytes = common::lesser(tile.depth - k, tile_k) * Atom::element_bytes;
      read_steps(arguments.a, tile.a, k, bytes,
                 [&](const auto& rows, int step) { a[step] = Atom::read_a(rows, step); });
      read_steps(arguments.b, tile.b, k, bytes,
                 [&](const auto& rows, int step) { b[step] = Atom::read_b(rows, step); });
      POLYGEMM_UNROLL
      for (int turn = 0; turn < Atom::steps * Atom::parts; ++turn) {
        const int step = turn / Atom::parts;
        Atom::multiply(sums, a[step], b[step], {step, turn % Atom::parts});
      }
    }
    finish(arguments, tile, sums);
  }

 private:
  using Sum = typename Atom::Sum;
  static constexpr int sum_count = Atom::runs * Atom::run;

  template <class Read>
  static POLYGEMM_DEVICE void read_steps(const Panel& panel, const TileRows& rows, int k, int bytes,
                                         const Read& read) {
    with_global_rows<element_bytes>(panel, rows, k, bytes, [&](const auto& source) {
      POLYGEMM_UNROLL
      for (int step = 0; step < Atom::steps; ++step) read(source, step);
    });
  }

  static POLYGEMM_DEVICE void finish(const Arguments& arguments, const BlockTile& tile,
                                     const typename Atom::Sums& sums) {
    const core::Epilogue& epilogue = arguments.epilogue;
    const Element output = epilogue.d.element;
    std::uint32_t done = 0;  // A bit for each sum.
    if constexpr (sizeof(Sum) == 8) {
      if (arguments.c_is_like_d && output == Element::f64)
        done = finish_as<Element::f64>(arguments, tile, sums);
    } else if (arguments.c_is_like_d && !arguments.needs_double) {
      if (output == Element::f32) done = finish_as<Element::f32>(arguments, tile, sums);
      if (output == Element::bf16) done = finish_as<Element::bf16>(arguments, tile, sums);
      if (output == Element::f16) done = finish_as<Element::f16>(arguments, tile, sums);
    }
    // One copy of the long routine serves every sum, but registers cannot be indexed.
    POLYGEMM_UNROLL_BY(1)
    for (int index = 0; done != (1U << sum_count) - 1; done |= 1U << index++) {
      const Place place = Atom::place_of(index / Atom::run);
      const int col = place.col + index % Atom::run;
      if ((done >> index & 1) != 0 || place.row >= tile.a.count || col >= tile.b.count) continue;
      Sum sum = 0;
      POLYGEMM_UNROLL
      for (int known = 0; known < sum_count; ++known) sum = known == index ? sums[known] : sum;
      const common::Position at{tile.batch, tile.a.first + place.row, tile.b.first + col};
      common::finish_element(epilogue, at, sum, common::load_c(epilogue, at));
    }
  }

  /// Returns a bit for each sum but those whose factor is out of range.
  template <Element E>
  static POLYGEMM_DEVICE std::uint32_t finish_as(const Arguments& arguments, const BlockTile& tile,
                                                 const typename Atom::Sums& sums) {
    const core::Epilogue& epilogue = arguments.epilogue;
    const Finisher<E> finisher{epilogue};
    const bool is_scaled = epilogue.a_scales.data != nullptr || epilogue.b_scales.data != nullptr;
    const auto plain_factor = finisher.factor_of(1, 1);
    const bool in_vectors =
        arguments.moves_vectors && !is_scaled && finisher.is_usable(plain_factor);
    std::uint32_t done = (1U << sum_count) - 1;
    POLYGEMM_UNROLL
    for (int run = 0; run < Atom::runs; ++run) {
      const Place place = Atom::place_of(run);
      if (place.row >= tile.a.count) continue;
      common::Position at{tile.batch, tile.a.first + place.row, tile.b.first + place.col};
      Sum neighbours[Atom::run];
      POLYGEMM_UNROLL
      for (int i = 0; i < Atom::run; ++i) neighbours[i] = sums[run * Atom::run + i];
      if (in_vectors && place.col + Atom::run <= tile.b.count) {
        finisher.finish_vector(at, neighbours, plain_factor);
        continue;
      }
      const float row_scale = common::scale_of(epilogue.a_scales, at.batch, at.row);
      POLYGEMM_UNROLL
      for (int i = 0; i < Atom::run; ++i, ++at.col) {
        if (place.col + i >= tile.b.count) continue;
        const auto factor =
            finisher.factor_of(row_scale, common::scale_of(epilogue.b_scales, at.batch, at.col));
        if (finisher.is_usable(factor)) {
          finisher.finish(at, neighbours[i], factor);
        } else {
          done &= ~(1U << (run * Atom::run + i));
        }
      }
    }
    return done;
  }
};

}  // namespace polygemm::warp
