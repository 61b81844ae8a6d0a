// How a kernel that reads a list of products shares them among its thread blocks.
//
// The list is cut into *ranges*, and each range gets a fixed number of thread blocks. Every warp
// counts the tiles of its range, and the blocks then take those tiles round-robin. So one launch
// distributes groups of any sizes, with no pass before it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/base/tiling.hpp"

namespace polygemm::common {

inline constexpr int groups_per_range = 32;

/// One block for each `per_block` tiles, if the sizes are known. If they are only typical there are
/// spare blocks, since one that finds nothing to do ends at once.
inline std::int64_t blocks_per_range(std::int64_t groups, std::int64_t tiles_each, int per_block,
                                     bool are_sizes_typical) {
  constexpr std::int64_t to_fill_a_device = 1024;
  const std::int64_t needed =
      core::ceil_div(std::min<std::int64_t>(groups, groups_per_range) * tiles_each, per_block);
  if (!are_sizes_typical) return needed;
  const std::int64_t to_spare =
      core::ceil_div(4 * to_fill_a_device, core::ceil_div(groups, groups_per_range));
  return std::min(std::max(needed, to_spare), to_fill_a_device);
}

}  // namespace polygemm::common
