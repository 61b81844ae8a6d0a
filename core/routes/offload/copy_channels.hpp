// A stream and a pinned buffer, with which one thread can copy concurrently with other threads and
// with a kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "core/runtime/placement.hpp"
#include "core/runtime/stock.hpp"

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

/// Borrows channels from the context's stock. Pinning memory takes milliseconds, so channels are
/// kept as long as the context.
class CopyChannels {
 public:
  /// Borrows at least one channel, but fewer than `wanted` while other calls hold many.
  CopyChannels(const Placement& placement, std::int64_t wanted);
  ~CopyChannels();
  CopyChannels(const CopyChannels&) = delete;
  CopyChannels& operator=(const CopyChannels&) = delete;

  [[nodiscard]] const std::vector<CopyChannel>& all() const { return channels_; }

  /// Calls `body` for each index below `count`, with a thread for each channel. If one throws, the
  /// calls that have not begun are left out, and the exception comes out of here.
  void share(std::size_t count,
             const std::function<void(std::size_t, const CopyChannel&)>& body) const;

 private:
  Stock<CopyChannel>& stock_;
  std::vector<CopyChannel> channels_;
};

/// A stream for one offloaded call, on which it overlaps the calls of other threads.
class OwnStream {
 public:
  /// Waits for the queue of `shared`, whose work may still be writing the call's matrices.
  explicit OwnStream(const Placement& shared);
  /// Waits too, so that the pool has the call's memory back when another stream asks for it.
  ~OwnStream();
  OwnStream(const OwnStream&) = delete;
  OwnStream& operator=(const OwnStream&) = delete;

  [[nodiscard]] const Placement& placement() const { return own_; }

 private:
  CopyChannels channel_;
  Placement own_;
};

}  // namespace polygemm::core
