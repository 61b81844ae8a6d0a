#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>

#include "core/base/lifetime.hpp"

namespace polygemm::common {

/// What a pool keeps for later calls when its stream synchronises. Mapping gigabytes anew would
/// cost an emulated product much of its gain.
inline std::uint64_t pool_kept_bytes(std::int64_t device_bytes) {
  return static_cast<std::uint64_t>(std::max(std::int64_t{2} << 30, device_bytes / 12));
}

/// A workspace pool for each device, made when first needed. They are our own, so that keeping
/// their memory between calls changes nothing for the caller's.
template <auto Create>
auto pool_of(int device) {
  static std::mutex mutex;
  static auto& pools = core::immortal(std::map<int, decltype(Create(device))>());
  const std::scoped_lock lock(mutex);
  auto& pool = pools[device];
  if (pool == nullptr) pool = Create(device);
  return pool;
}

}  // namespace polygemm::common
