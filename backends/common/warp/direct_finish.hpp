// The direct loop's rolled epilogues: the one in double, which takes every output and factor, and
// the one with post-ops.
#pragma once

#include <cstdint>

#include "backends/common/warp/fused_epilogue.hpp"
#include "backends/common/warp/geometry.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::warp {

/// Calls `body` with the position and value of each of the lane's sums inside D. `done` has a bit
/// for each sum to leave out.
template <class Atom, class Body>
POLYGEMM_DEVICE void for_each_sum_left(const BlockTile& tile, const typename Atom::Sums& sums,
                                       std::uint32_t done, const Body& body) {
  using Sum = typename Atom::Sum;
  constexpr int sum_count = Atom::runs * Atom::run;
  // A rolled loop keeps one copy of the long epilogue. Registers cannot be indexed, so each sum is
  // selected by comparisons.
  POLYGEMM_UNROLL_BY(1)
  for (int index = 0; done != (1U << sum_count) - 1; done |= 1U << index++) {
    const Place place = Atom::place_of(index / Atom::run);
    const int col = place.col + index % Atom::run;
    if ((done >> index & 1) != 0 || place.row >= tile.a.count || col >= tile.b.count) continue;
    Sum sum = 0;
    POLYGEMM_UNROLL
    for (int known = 0; known < sum_count; ++known) sum = known == index ? sums[known] : sum;
    body({tile.batch, tile.a.first + place.row, tile.b.first + col}, sum);
  }
}

template <class Atom>
POLYGEMM_DEVICE void finish_in_double(const core::Epilogue& epilogue, const BlockTile& tile,
                                      const typename Atom::Sums& sums, std::uint32_t done) {
  for_each_sum_left<Atom>(tile, sums, done, [&](core::Position at, typename Atom::Sum sum) {
    core::finish_element(epilogue, at, sum, core::load_c(epilogue, at));
  });
}

template <class Atom>
POLYGEMM_DEVICE void finish_with_post_ops(const Arguments& arguments, const BlockTile& tile,
                                          const typename Atom::Sums& sums) {
  POLYGEMM_UNROLL_BY(1)
  for (int run = 0; run < Atom::runs; ++run) {
    const Place place = Atom::place_of(run);
    if (place.row >= tile.a.count || place.col >= tile.b.count) continue;
    typename Atom::Sum neighbours[Atom::run] = {};
    POLYGEMM_UNROLL
    for (int known = 0; known < Atom::runs * Atom::run; ++known) {
      if (known / Atom::run == run) neighbours[known % Atom::run] = sums[known];
    }
    // Hoisted, the offsets of this matrix would not fit the registers.
    FusedEpilogue<Atom::run> fused(arguments.epilogue, arguments.post_ops, simt::anew(tile.batch),
                                   tile.b.first + place.col, tile.b.count - place.col,
                                   arguments.moves_vectors);
    fused.finish(fused.load(tile.a.first + place.row), neighbours);
    fused.raise_amax();
  }
}

}  // namespace polygemm::warp
