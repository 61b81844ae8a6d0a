// What one thread needs to copy to and from a GPU beside other threads, and beside a kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/runtime/placement.hpp"

namespace polygemm::core {

struct CopyChannel {
  /// Long enough to hide the start of a copy, and short enough to stay in a core's cache.
  static constexpr std::int64_t buffer_bytes = 2 << 20;

  const GpuBackend* gpu;
  Queue queue;
  std::byte* buffer;  ///< Pinned.

  void copy(void* to, const void* from, std::size_t bytes) const {
    gpu->copy(to, from, bytes, queue);
  }
};

/// Borrows channels of a context. Pinning memory takes milliseconds, so they are kept while it
/// lasts.
class CopyChannels {
 public:
  /// It gets at least one, and fewer than `wanted` while other calls hold many.
  CopyChannels(const Placement& placement, std::int64_t wanted);
  ~CopyChannels();
  CopyChannels(const CopyChannels&) = delete;
  CopyChannels& operator=(const CopyChannels&) = delete;

  [[nodiscard]] const std::vector<CopyChannel>& all() const { return channels_; }

 private:
  struct Stock;

  Stock& stock_;
  std::vector<CopyChannel> channels_;
};

}  // namespace polygemm::core
