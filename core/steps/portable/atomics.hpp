// The atomic operations that a sweep may use, on any backend. Their results do not depend on the
// order in which threads arrive.
#pragma once

#include <cstdint>

#include "core/steps/portable/access.hpp"

namespace polygemm::core {

POLYGEMM_HD void add_atomically(std::uint64_t* word, std::uint64_t amount) {
  watch_access(word, sizeof *word, true);
#ifdef __CUDA_ARCH__
  atomicAdd(reinterpret_cast<unsigned long long*>(word), amount);
#else
  __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
#endif
}

/// Most candidates lose, and reading first keeps them from queueing at one address.
POLYGEMM_HD void raise_atomically(std::uint32_t* word, std::uint32_t candidate) {
  watch_access(word, sizeof *word, true);
#ifdef __CUDA_ARCH__
  if (candidate > __ldcg(word)) atomicMax(word, candidate);
#else
  std::uint32_t seen = __atomic_load_n(word, __ATOMIC_RELAXED);
  while (seen < candidate && !__atomic_compare_exchange_n(word, &seen, candidate, true,
                                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
#endif
}

}  // namespace polygemm::core
