// The width of a weight-only kernel's tiles, on which its launcher and the planner must agree.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/base/tiling.hpp"

namespace polygemm::core {

/// Narrows the tiles so that every processor gets a share, as far as that adds no wave.
/// `tiles_down` counts those of all matrices and splits.
inline int balanced_cols(std::int64_t cols, int tile_cols, std::int64_t tiles_down,
                         int processors) {
  constexpr int atom_cols = 16;
  const std::int64_t waves = ceil_div(tiles_down * ceil_div(cols, tile_cols), processors);
  const std::int64_t even = ceil_div(cols, waves * processors / tiles_down);
  return static_cast<int>(std::min<std::int64_t>(round_up(even, atom_cols), tile_cols));
}

}  // namespace polygemm::core
