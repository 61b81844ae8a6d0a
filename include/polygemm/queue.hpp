#pragma once

#include <cstdint>

namespace polygemm {

/// Lends the caller's threads to host work. `run` calls `body(state, i)` once for each i in
/// [0, count) and returns when all have finished. Left empty, the library uses its own pool.
struct ParallelFor {
  using Body = void (*)(const void* state, std::int64_t index);
  void (*run)(const void* context, std::int64_t count, Body body, const void* state) = nullptr;
  const void* context = nullptr;
};

enum class Platform : std::uint8_t { host, cuda, hip };

/// Where the matrices live and what orders the work. A call on a GPU queue returns once the work
/// is enqueued; a call on the host queue returns once it is done.
struct Queue {
  static constexpr int current_device = -1;

  Platform platform = Platform::host;
  void* stream = nullptr;
  int device = current_device;
  ParallelFor parallel_for{};

  static constexpr Queue host(ParallelFor threads = {}) {
    return {Platform::host, nullptr, current_device, threads};
  }
  /// `stream` is a `cudaStream_t` of `device`. Null is the legacy default stream, however the
  /// caller was compiled; the thread's own is `cudaStreamPerThread`.
  static constexpr Queue cuda(void* stream = nullptr, int device = current_device) {
    return {Platform::cuda, stream, device};
  }
  /// The same for a `hipStream_t`.
  static constexpr Queue hip(void* stream = nullptr, int device = current_device) {
    return {Platform::hip, stream, device};
  }
};

/// The default queue of the GPU whose private memory `data` is in, or else the host's.
Queue queue_for(const void* data);

/// Returns when all the work on the queue is done.
void wait(const Queue& queue);

}  // namespace polygemm
