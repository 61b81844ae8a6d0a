// How a block follows its `Schedule`. `C` says whether the kernel `streams`, and gives its
// `tile_n`.
#pragma once

#include <cstdint>

#include "backends/cuda/wgmma/schedule.hpp"

namespace polygemm::wgmma {

__device__ __forceinline__ int rank_in_cluster(const Schedule& schedule) {
  return static_cast<int>(blockIdx.x) & (schedule.cluster_m - 1);
}

template <class C>
__device__ __forceinline__ bool is_of_shared_tile(const Schedule& schedule, std::uint32_t item) {
  return C::streams && __builtin_expect(item >= schedule.shared_tiles.first_item, 0);
}

struct Part {
  int tile;  ///< Among the shared ones.
  int index;
};

__device__ __forceinline__ Part part_of(const SharedTiles& shared, std::uint32_t item) {
  int tile = static_cast<int>(item - shared.first_item);
  const int index = shared.tiles.take_from(tile);
  return {tile, index};
}

// Clusters take the items round-robin. They have one or two blocks, so a shift divides.
__device__ __forceinline__ std::uint32_t first_item(const Schedule& schedule) {
  return blockIdx.x >> schedule.cluster_m / 2U;
}
template <class C>
__device__ __forceinline__ std::uint32_t next_item(const Schedule& schedule, std::uint32_t item) {
  const SharedTiles& shared = schedule.shared_tiles;
  if (is_of_shared_tile<C>(schedule, item))
    return item < shared.first_helper_item ? schedule.items : item + shared.helpers;
  return item + (gridDim.x >> schedule.cluster_m / 2U);
}

/// The tiles of K before those of an item, apart from any earlier splits.
template <class C>
__device__ __forceinline__ int skipped_k_tiles(const Schedule& schedule, std::uint32_t item) {
  if (!is_of_shared_tile<C>(schedule, item)) return 0;
  const SharedTiles& shared = schedule.shared_tiles;
  const int part = part_of(shared, item).index;
  return part == 0 ? 0 : shared.first_steps + (part - 1) * shared.steps;
}

template <class C>
__device__ __forceinline__ int k_tiles_of(const Schedule& schedule, std::uint32_t item) {
  if (item >= schedule.last_split) return schedule.last_k_tiles;
  if (!is_of_shared_tile<C>(schedule, item)) return schedule.k_tiles;
  const SharedTiles& shared = schedule.shared_tiles;
  return item < shared.first_item + shared.tiles.value() ? shared.first_steps : shared.steps;
}

template <class C>
__device__ __forceinline__ Grid::Tile tile_of(const Schedule& schedule, std::uint32_t item) {
  const SharedTiles& shared = schedule.shared_tiles;
  return schedule.grid.at(
      is_of_shared_tile<C>(schedule, item) ? shared.first_item + part_of(shared, item).tile : item,
      rank_in_cluster(schedule));
}

template <class C>
__device__ __forceinline__ Corner corner_of(const Schedule& schedule, const Grid::Tile& tile) {
  return {static_cast<int>(tile.batch), static_cast<int>(tile.row) * schedule.tile_rows,
          static_cast<int>(tile.col) * C::tile_n};
}

template <class C>
__device__ __forceinline__ Corner corner_of(const Schedule& schedule, std::uint32_t item) {
  return corner_of<C>(schedule, tile_of<C>(schedule, item));
}

}  // namespace polygemm::wgmma
