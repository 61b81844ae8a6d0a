// What the roles of the Hopper kernel share: its sizes, its ring of stages and its order of tiles.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cuda/async.cuh"
#include "backends/cuda/wgmma/arguments.hpp"

namespace polygemm::wgmma {

using namespace cuda;

template <Family F, int TileN>
struct Config {
  static constexpr Family family = F;
  static constexpr int tile_n = TileN;
  static constexpr bool promotes = wgmma::promotes(F);
  static constexpr bool takes_parts = F == Family::f32_parts;
  static constexpr bool takes_turns = promotes && !takes_parts;
  static constexpr Scaling scaling = scaling_of(F);
  static constexpr int instruction_width = instruction_n(F, TileN);
  static constexpr bool may_be_mn_major = element_bytes(F) == 2 && !promotes;
  static constexpr int tile_k = tile_k_bytes / element_bytes(F);

  static constexpr int a_bytes = tile_m * tile_k_bytes;
  static constexpr int stage_bytes = a_bytes + TileN * tile_k_bytes;
  static constexpr int warp_strips_bytes = strips_per_warp * strip_bytes;
  static constexpr int all_strips_bytes = tile_m / strip_rows * warp_strips_bytes;
  static constexpr int barrier_bytes = 8;

  /// A stage has a slot for the scale of each row of A, and then these for B.
  static constexpr int b_scales = scaling == Scaling::rows ? TileN : TileN / instruction_width;
  static constexpr int scale_bytes = scaling == Scaling::none ? 0 : (tile_m + b_scales + 1) / 2 * 8;
  static constexpr int scale_threads =
      scaling == Scaling::none ? 0 : 2 * warp_lanes + std::min(b_scales, warp_lanes);
  static constexpr int stages =
      (shared_bytes - all_strips_bytes) / (stage_bytes + 2 * barrier_bytes + scale_bytes);

  /// As many as the registers allow, up to all that shared memory cannot take of a 32-bit tile.
  static constexpr int held_strips =
      takes_parts ? 0
                  : std::min(TileN / warp_lanes - strips_per_warp, promotes&& TileN > 128 ? 1 : 4);

  static constexpr int producer_registers = scaling == Scaling::rows ? 40 : 24;
  static constexpr int consumer_registers = scaling == Scaling::rows ? 232 : 240;
};

/// A position in the ring of stages, and the parity of the lap.
template <class C>
class Ring {
 public:
  __device__ explicit Ring(SharedAddress base) : base_(base) {}

  __device__ std::uint32_t offset_bytes() const { return stage_ * C::stage_bytes; }
  __device__ SharedAddress a() const { return base_ + offset_bytes(); }
  __device__ SharedAddress b() const { return a() + C::a_bytes; }
  __device__ SharedAddress full() const {
    return base_ + C::stages * C::stage_bytes + stage_ * C::barrier_bytes;
  }
  __device__ SharedAddress empty() const { return full() + C::stages * C::barrier_bytes; }
  __device__ SharedAddress scales() const {
    return base_ + C::stages * (C::stage_bytes + 2 * C::barrier_bytes) + stage_ * C::scale_bytes;
  }

  __device__ void wait_until_full() const { wait_for_phase(full(), parity_); }
  /// Passes at once on the first lap.
  __device__ void wait_until_empty() const { wait_for_phase(empty(), parity_ ^ 1); }

  __device__ void advance() {
    if (++stage_ == C::stages) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

 private:
  SharedAddress base_;
  std::uint32_t stage_ = 0;
  std::uint32_t parity_ = 0;
};

__device__ __forceinline__ int rank_in_cluster(const Arguments& arguments) {
  return static_cast<int>(blockIdx.x) & (arguments.cluster_m - 1);
}

// Clusters take the grid's tiles in turn.
__device__ __forceinline__ std::uint32_t first_tile(const Arguments& arguments) {
  return blockIdx.x / arguments.cluster_m;
}
__device__ __forceinline__ std::uint32_t tile_step(const Arguments& arguments) {
  return gridDim.x / arguments.cluster_m;
}

/// A cluster's last tile may lie wholly past M: its block still loads its share of B.
template <class C>
__device__ __forceinline__ Corner corner_of(const Arguments& arguments, std::uint32_t index) {
  const Grid::Tile tile = arguments.grid.at(index);
  return {static_cast<int>(tile.batch),
          (static_cast<int>(tile.row) * arguments.cluster_m + rank_in_cluster(arguments)) * tile_m,
          static_cast<int>(tile.col) * C::tile_n};
}

}  // namespace polygemm::wgmma
