// The order in which the persistent blocks of a Hopper kernel take their work. Its *items* are the
// whole tiles, or their splits of K. With stream-K, the first part of each shared tile follows,
// then the second part of each, and so on.
#pragma once

#include <vector_types.h>

#include <cstdint>

#include "core/base/divisor.hpp"
#include "core/steps/cluster_grid.hpp"
#include "core/steps/multiply.hpp"

namespace polygemm::core {
struct Tile;
}

namespace polygemm::wgmma {

using Grid = core::ClusterGrid<std::uint32_t>;

struct Corner {
  int batch;
  int row;
  int col;
};

/// A launch's `core::StreamK`, as the kernel reads it.
struct SharedTiles {
  std::uint32_t first_item;         ///< No item is this large if no tile is shared.
  std::uint32_t first_helper_item;  ///< A worker stops after an earlier item of a shared tile.
  std::uint32_t helpers;
  core::Divisor tiles;
  int parts;
  int first_steps;
  int steps;
  std::uint64_t* arrivals;
  uint4* sums;
};

struct Schedule {
  Grid grid;
  int cluster_m;
  int tile_rows;
  int k_tiles;
  std::uint32_t items;
  int last_k_tiles;          ///< The tiles of K in the last split or part.
  std::uint32_t last_split;  ///< The first item of those.
  SharedTiles shared_tiles;
  int blocks;  ///< Those of the launch.
};

/// For a step with `all_k_tiles`, of which each split of K but the last has `split_k_tiles`.
Schedule schedule_of(const core::Tile& tile, const core::MultiplyStep& step, int all_k_tiles,
                     int split_k_tiles, int processors);

/// Tells the schedule where the workspace of stream-K is, if it has one.
void place(Schedule& schedule, void* workspace);

}  // namespace polygemm::wgmma
