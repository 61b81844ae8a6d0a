// What one thread needs to copy to and from a GPU beside other threads, and beside a kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/placement.hpp"

namespace polygemm::core {

struct Lane {
  /// Long enough to hide the start of a copy, and short enough to stay in a core's cache.
  static constexpr std::int64_t buffer_bytes = 2 << 20;

  const GpuBackend* gpu;
  Queue queue;
  std::byte* buffer;  ///< Pinned.

  void copy(void* to, const void* from, std::size_t bytes) const {
    gpu->copy(to, from, bytes, queue);
  }
};

/// Borrows lanes of a context. Pinning memory takes milliseconds, so they are kept while it lasts.
class Lanes {
 public:
  /// It gets at least one, and fewer than `wanted` while other calls hold many.
  Lanes(const Placement& placement, std::int64_t wanted);
  ~Lanes();
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;

  [[nodiscard]] const std::vector<Lane>& all() const { return lanes_; }

 private:
  struct Stock;

  Stock& stock_;
  std::vector<Lane> lanes_;
};

}  // namespace polygemm::core
