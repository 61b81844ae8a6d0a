// The direct loop's slow path: the epilogue in double, which takes every output and factor.
#pragma once

#include <cstdint>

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

}  // namespace polygemm::warp
