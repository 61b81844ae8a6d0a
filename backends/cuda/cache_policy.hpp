// The L2 cache hint that goes with each TMA load.
#pragma once

#include <cstdint>

#include "core/steps/multiply.hpp"

namespace polygemm::cuda {

/// The values are the hardware's encoding from sm_90 on. `createpolicy` cannot produce `usual`,
/// which is a plain load's policy: its `evict_normal` made products that fit in L2 up to a third
/// slower.
enum class CachePolicy : std::uint64_t {
  usual = 0x1000000000000000,
  evict_first = 0x12f0000000000000,
};

/// Where all blocks run at once, those that share a line want it at the same time. Operands that
/// overflow the cache anyway are then not worth keeping there.
inline CachePolicy cache_policy_for(const core::MultiplyStep& step, bool is_one_wave) {
  constexpr std::int64_t cache_bytes = 50 << 20;
  return is_one_wave && span_bytes(step.a) + span_bytes(step.b) > cache_bytes
             ? CachePolicy::evict_first
             : CachePolicy::usual;
}

}  // namespace polygemm::cuda
