// Builds tensor maps on the device. A map is drafted in shared memory, but TMA reads it only from
// global memory, and through a cache of its own.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "backends/cuda/async.cuh"

namespace polygemm::cuda {

/// A matrix with contiguous lines, and the number of them in a box.
struct MappedLines {
  const void* data;
  std::int64_t stride_bytes;
  int length;
  int count;
  int per_box;
};

__device__ __forceinline__ void redraft_map(SharedAddress draft, const MappedLines& lines) {
  asm volatile(
      "tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%0], %1;\n"
      "tensormap.replace.tile.global_stride.shared::cta.b1024.b64 [%0], 0, %2;\n"
      "tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [%0], 0, %3;\n"
      "tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [%0], 1, %4;\n"
      "tensormap.replace.tile.box_dim.shared::cta.b1024.b32 [%0], 1, %5;" ::"r"(draft),
      "l"(lines.data), "l"(lines.stride_bytes), "r"(lines.length), "r"(lines.count),
      "r"(lines.per_box)
      : "memory");
}

/// The whole warp copies a draft. No load may still be using the map that it replaces.
__device__ __forceinline__ void publish_map(CUtensorMap* to, SharedAddress draft) {
  asm volatile(
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
      " [%0], [%1], 128;" ::"l"(to),
      "r"(draft)
      : "memory");
}

/// Drops any older copy of a published map from TMA's cache. The fence runs in TMA's queue, so
/// this waits for that queue before another warp may use the map.
__device__ __forceinline__ void acquire_map(const CUtensorMap* map) {
  asm volatile(
      "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;\n"
      "cp.async.bulk.commit_group;\n"
      "cp.async.bulk.wait_group.read 0;" ::"l"(map)
      : "memory");
}

}  // namespace polygemm::cuda
