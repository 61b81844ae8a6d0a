// Stream-K: what the planner, a kernel's launcher and the CPU's replay must agree on.
//
// Workers take whole tiles round-robin while there is one for each. Every tile that is left is cut
// along K into the same parts, so workers that share an operand read it at the same time. Each
// worker takes one part. If too few are left for the last parts, those are short, and each such
// worker, a *helper*, takes several.
//
// Whichever worker finishes a tile's last missing part adds all of them, in the order of K, and
// runs the epilogue. So nobody waits, and the bits do not depend on who was last.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/steps/cluster_grid.hpp"
#include "core/steps/kernel_descriptor.hpp"
#include "core/steps/multiply.hpp"

namespace polygemm::core {

inline ClusterGrid<std::int64_t> cluster_grid(const Tile& tile, std::int64_t rows,
                                              std::int64_t cols, std::int64_t batch) {
  return ClusterGrid<std::int64_t>::of(batch, ceil_div(rows, tile.m), ceil_div(cols, tile.n),
                                       tile.cluster_m, tile.band_rows);
}

/// The tile of K at which a part starts.
POLYGEMM_HD int first_step_of(const StreamK& stream_k, int part) {
  return part == 0 ? 0 : stream_k.first_steps + (part - 1) * stream_k.steps;
}

/// The workspace starts with this much for each thread block's shared tile, where its warps count
/// the parts that are done. The sums of each part follow.
inline constexpr int arrival_bytes = 256;

inline std::size_t stream_k_bytes(const StreamK& stream_k, const Tile& tile, Element sums) {
  const std::size_t part_bytes = std::size_t{1} * tile.m * tile.n * size_bytes(sums);
  return (arrival_bytes + stream_k.parts * part_bytes) * stream_k.tiles * tile.cluster_m;
}

}  // namespace polygemm::core
