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

namespace polygemm::common {

/// A counter of arrivals holds this plus its count, and any other value means zero. So the
/// workspace needs no clearing, which would cost a launch. Its halves are signalling NaNs, which no
/// kernel makes. The last to arrive sets the counter to zero, because a graph runs again on the
/// same workspace.
inline constexpr std::uint64_t count_base = 0xff9b'5e37'7fa4'c1d0;

/// Whoever acquires after seeing this warp's next exchange will see every lane's earlier stores.
POLYGEMM_DEVICE void release_to_device() {
#ifdef __CUDACC__
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
#elif defined(__HIPCC__)
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
#endif
  simt::warp_barrier();
}

/// Every lane's later loads will see what was released before the exchanges that this warp saw.
POLYGEMM_DEVICE void acquire_from_device() {
  simt::warp_barrier();
#ifdef __CUDACC__
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
#elif defined(__HIPCC__)
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
#endif
}

/// One compare-and-swap for the warp. Every lane gets what the word held.
POLYGEMM_DEVICE std::uint64_t exchange_if(std::uint64_t* word, std::uint64_t expected,
                                          std::uint64_t wanted) {
#ifdef __CUDACC__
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

/// Where hundreds arrive, they would starve each other by exchanges, so they add instead. Each must
/// first call this, which makes the word a counter if nobody has yet.
POLYGEMM_DEVICE void claim_counter(std::uint64_t* word, int arrivals) {
  const std::uint64_t seen = exchange_if(word, 0, count_base);
  // If this exchange fails, another has claimed the word.
  if (seen != 0 && seen - count_base >= static_cast<std::uint64_t>(arrivals))
    exchange_if(word, seen, count_base);
}

/// Counts the warp's arrival at a claimed counter, and returns whether it is the last.
POLYGEMM_DEVICE bool counts_last(std::uint64_t* counter, int arrivals) {
  std::uint64_t seen = 0;
  if (simt::lane() == 0) {
#ifdef __CUDACC__
    seen = atomicAdd(reinterpret_cast<unsigned long long*>(counter), 1);
#elif defined(__HIPCC__)
    seen = __hip_atomic_fetch_add(counter, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
#else
    core::watch_access(counter, sizeof *counter, true);
    seen = std::atomic_ref(*counter).fetch_add(1);
#endif
  }
  const bool is_last = seen == count_base + arrivals - 1;
  if (is_last) core::store_global(counter, 0, std::uint64_t{0});
  return simt::shuffle_xor(is_last ? 1U : 0U, simt::lane()) != 0;
}

}  // namespace polygemm::common
