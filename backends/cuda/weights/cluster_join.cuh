// Joins the parts of a shared tile (see core/steps/stream_k.hpp) that run as one cluster. That
// takes a fraction of the time of a trip through global memory, and adds the parts in the same
// order.
#pragma once

#include <cstdint>

#include "backends/cuda/weights/ring.cuh"
#include "core/steps/portable/access.hpp"

namespace polygemm::weights {

/// The producers have left by now, and a thread that has left counts as arrived.
__device__ __forceinline__ void meet_cluster() {
  asm volatile("barrier.cluster.arrive.aligned;\nbarrier.cluster.wait.aligned;" ::: "memory");
}

/// All consumers of the cluster call this after their only item. Returns true in the first block,
/// whose sums are then the tile's. The others leave theirs where their stages were.
template <class C>
__device__ __forceinline__ bool join_cluster(std::uint32_t (&sums)[C::rows / 2],
                                             SharedAddress stages, core::Divisor blocks, int warp) {
  constexpr int chunks = C::rows / 8;
  constexpr int chunk_stride = 32 * core::chunk_bytes;
  constexpr int own_barrier = 3;
  static_assert(C::warps * chunks * chunk_stride <= C::stages * C::stage_bytes);
  const SharedAddress own =
      stages + warp * chunks * chunk_stride + wgmma::fresh_lane() * core::chunk_bytes;
  const auto parts = static_cast<int>(blocks.value());
  auto rank = static_cast<int>(blockIdx.x);
  blocks.take_from(rank);
  const bool is_first = rank == 0;
  if (!is_first) {
    wait_at_if(true, own_barrier, 32 * C::warps);
#pragma unroll
    for (int i = 0; i < chunks; ++i)
      write_chunk(own + i * chunk_stride,
                  {sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]});
  }
  meet_cluster();
#pragma unroll 1
  for (int part = is_first ? 1 : parts; part < parts; ++part) {
    SharedAddress other;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(other) : "r"(own), "r"(part));
#pragma unroll
    for (int i = 0; i < chunks; ++i) {
      float terms[4];
      asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
                   : "=f"(terms[0]), "=f"(terms[1]), "=f"(terms[2]), "=f"(terms[3])
                   : "r"(other + i * chunk_stride)
                   : "memory");
#pragma unroll
      for (int word = 0; word < 4; ++word)
        sums[4 * i + word] = __float_as_uint(__uint_as_float(sums[4 * i + word]) + terms[word]);
    }
  }
  // No block may leave while its memory is still read.
  meet_cluster();
  return is_first;
}

}  // namespace polygemm::weights
