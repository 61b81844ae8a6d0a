// Named wrappers for barriers, and for Hopper's bulk copies and clusters. Addresses are in shared
// memory.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "backends/cuda/cache_policy.hpp"

namespace polygemm::cuda {

using SharedAddress = std::uint32_t;

// One lane releases a stage on behalf of its warp or warpgroup, which has synchronised since
// reading it. compute-sanitizer's racecheck does not follow that chain, so a build for it has every
// thread arrive.
#ifdef POLYGEMM_FOR_RACECHECK
inline constexpr bool every_thread_releases = true;
#else
inline constexpr bool every_thread_releases = false;
#endif

struct Coordinates {
  int inner;
  int outer;
  int batch;
};

__device__ __forceinline__ void init_barrier(SharedAddress barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/// Makes new barriers visible to the whole cluster, and waits for all of its threads.
__device__ __forceinline__ void publish_barriers() {
  asm volatile(
      "fence.mbarrier_init.release.cluster;\n"
      "barrier.cluster.arrive.relaxed.aligned;\n"
      "barrier.cluster.wait.aligned;" ::
          : "memory");
}

__device__ __forceinline__ void wait_for_phase(SharedAddress barrier, std::uint32_t parity) {
  asm volatile(
      "{ .reg .pred done;\n"
#if __CUDA_ARCH__ >= 900
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
#else
      "again: mbarrier.test_wait.parity.shared::cta.b64 done, [%0], %1;\n"
#endif
      "@!done bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

__device__ __forceinline__ void arrive_if(bool active, SharedAddress barrier) {
  asm volatile(
      "{ .reg .pred p; .reg .b64 state; setp.ne.b32 p, %1, 0;\n"
      "@p mbarrier.arrive.shared::cta.b64 state, [%0]; }" ::"r"(barrier),
      "r"(static_cast<int>(active))
      : "memory");
}

/// True in one lane of the warp.
__device__ __forceinline__ bool is_elected() {
  int elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, ~0; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
}

__device__ __forceinline__ void arrive_expecting(SharedAddress barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

/// Arrives, if `active`, at the same barrier in block `rank` of the cluster.
__device__ __forceinline__ void arrive_in_block(SharedAddress barrier, int rank, bool active) {
  asm volatile(
      "{ .reg .pred p; .reg .b32 remote; setp.ne.b32 p, %2, 0;\n"
      "mapa.shared::cluster.u32 remote, %0, %1;\n"
      "@p mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
      "r"(rank), "r"(static_cast<int>(active))
      : "memory");
}

/// Named barriers, at which `threads` in all either wait or only arrive. A warp's lanes must agree
/// on `active`.
__device__ __forceinline__ void wait_at_if(bool active, int barrier, int threads) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p bar.sync %0, %1; }" ::"r"(barrier),
               "r"(threads), "r"(static_cast<int>(active))
               : "memory");
}

__device__ __forceinline__ void pass_if(bool active, int barrier, int threads) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p bar.arrive %0, %1; }" ::"r"(barrier),
               "r"(threads), "r"(static_cast<int>(active))
               : "memory");
}

__device__ __forceinline__ void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

__device__ __forceinline__ void prefetch_line(const void* data) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(data));
}

/// A TMA load of one box. With `blocks` above one it multicasts to the same address, and signals
/// the same barrier, in that many blocks of the cluster.
__device__ __forceinline__ void load_box(SharedAddress to, const CUtensorMap& map, Coordinates at,
                                         SharedAddress barrier, CachePolicy hint, int blocks = 1) {
  const auto policy = static_cast<std::uint64_t>(hint);
  if (blocks == 1) {
    asm volatile(
#if __CUDA_ARCH__ >= 1200  // On sm_120, only this form can unpack sub-byte codes.
        "cp.async.bulk.tensor.3d.shared::cta.global.mbarrier::complete_tx::bytes"
#else
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
#endif
        ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
        "l"(&map), "r"(at.inner), "r"(at.outer), "r"(at.batch), "r"(barrier), "l"(policy)
        : "memory");
    return;
  }
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(to),
      "l"(&map), "r"(at.inner), "r"(at.outer), "r"(at.batch), "r"(barrier),
      "h"(static_cast<std::uint16_t>((1 << blocks) - 1)), "l"(policy)
      : "memory");
}

__device__ __forceinline__ void copy_word(SharedAddress to, const void* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
}

/// Arrives once this thread's `cp.async` copies so far have landed.
__device__ __forceinline__ void arrive_after_copies(SharedAddress barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

/// Orders a thread's own accesses to shared memory before those of TMA. It must run this after it
/// wrote part of a box that TMA will store, and after reads of a stage that TMA will refill, unless
/// it has used what they read.
__device__ __forceinline__ void fence_before_tma() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// One lane stores the box by TMA, or `adds` it to global memory in the map's element type. This is
/// predicated because a branch would keep the surrounding loop from using uniform registers.
__device__ __forceinline__ void store_box(const CUtensorMap& map, Coordinates at,
                                          SharedAddress from, bool adds) {
  asm volatile(
      "{ .reg .pred one, stores, adds; elect.sync _|one, ~0;\n"
      "setp.ne.and.b32 adds|stores, %5, 0, one;\n"
      "@stores cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];\n"
      "@adds cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.bulk_group"
      " [%0, {%1, %2, %3}], [%4];\n"
      "cp.async.bulk.commit_group; }" ::"l"(&map),
      "r"(at.inner), "r"(at.outer), "r"(at.batch), "r"(from), "r"(static_cast<int>(adds))
      : "memory");
}

/// Waits until all but this thread's latest `StillReading` stores have read their boxes.
template <int StillReading>
__device__ __forceinline__ void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(StillReading) : "memory");
}

/// Stores four 8 x 8 matrices of 16-bit values; each lane gives the address of one row.
__device__ __forceinline__ void store_matrices(SharedAddress row, const std::uint32_t (&pairs)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
               : "memory");
}

/// Stores the low 16 bits.
__device__ __forceinline__ void store_half_word(SharedAddress to, std::uint32_t word) {
  asm volatile("st.shared.b16 [%0], %1;" ::"r"(to), "r"(word) : "memory");
}

__device__ __forceinline__ void store_words(SharedAddress to, std::uint32_t first,
                                            std::uint32_t second) {
  asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(to), "r"(first), "r"(second) : "memory");
}

template <class Code>
__device__ __forceinline__ Code load_shared(SharedAddress from) {
  return *static_cast<const Code*>(__cvta_shared_to_generic(from));
}

/// Unlike `load_shared`, these are volatile, so the compiler does not move them.
__device__ __forceinline__ float load_float(SharedAddress from) {
  float value;
  asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(from) : "memory");
  return value;
}

__device__ __forceinline__ void load_floats(SharedAddress from, float& first, float& second) {
  asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];"
               : "=f"(first), "=f"(second)
               : "r"(from)
               : "memory");
}

template <int Registers>
__device__ __forceinline__ void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
__device__ __forceinline__ void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

}  // namespace polygemm::cuda
