// What a warp needs to hand data to a warp of another thread block, within one launch. All lanes of
// the warp call each function together.
//
// The scope is the whole GPU, which AMD calls an agent. Each of its chiplets has a cache of its
// own, so a release there writes that cache back, and an acquire invalidates it.
#pragma once

#include <atomic>
#include <cstdint>

#include "backends/common/simt.hpp"
#include "core/steps/portable/access.hpp"

namespace polygemm::warp {

/// Whoever acquires after seeing this warp's next exchange will see every lane's earlier stores.
POLYGEMM_DEVICE void release_to_device() {
#if defined(__CUDACC__)
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
#elif defined(__HIPCC__)
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
#endif
  simt::warp_barrier();
}

/// Every lane's later loads will see what was released before the exchanges that this warp saw.
POLYGEMM_DEVICE void acquire_from_device() {
  simt::warp_barrier();
#if defined(__CUDACC__)
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
#elif defined(__HIPCC__)
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
#endif
}

/// One compare-and-swap for the warp. Every lane gets what the word held.
POLYGEMM_DEVICE std::uint64_t exchange_if(std::uint64_t* word, std::uint64_t expected,
                                          std::uint64_t wanted) {
#if defined(__CUDACC__)
  // After a branch that could part the lanes, the compiler would keep the main loop's counters out
  // of uniform registers.
  asm volatile(
      "{ .reg .pred first; setp.eq.u32 first, %3, 0;\n"
      "@first atom.relaxed.gpu.global.cas.b64 %0, [%1], %0, %2; }"
      : "+l"(expected)
      : "l"(word), "l"(wanted), "r"(simt::lane())
      : "memory");
  return __shfl_sync(~0U, expected, 0);
#elif defined(__HIPCC__)
  if (simt::lane() == 0) {
    __hip_atomic_compare_exchange_strong(word, &expected, wanted, __ATOMIC_RELAXED,
                                         __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  }
  const auto half = [&](int shift) {
    return static_cast<std::uint32_t>(simt::same_in_warp(static_cast<int>(expected >> shift)));
  };
  return std::uint64_t{half(32)} << 32 | half(0);
#else
  // An emulated block runs on one thread, so this exchange alone orders all of its accesses.
  if (simt::lane() == 0) {
    core::watch_access(word, sizeof *word, true);
    std::atomic_ref(*word).compare_exchange_strong(expected, wanted);
  }
  return simt::shuffle_xor(expected, simt::lane());
#endif
}

}  // namespace polygemm::warp
