// The memory pools from which GPU backends allocate workspace.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>

#include "core/base/lifetime.hpp"

namespace polygemm::common {

/// The memory that a pool keeps for later calls when its stream synchronises. Mapping gigabytes
/// anew would cost an emulated product much of its gain.
inline std::uint64_t pool_kept_bytes(std::int64_t device_bytes) {
  return static_cast<std::uint64_t>(std::max(std::int64_t{2} << 30, device_bytes / 12));
}

/// A workspace pool for each device, made when first needed. They are the library's own, so that
/// keeping their memory between calls does not affect the caller's pools.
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
