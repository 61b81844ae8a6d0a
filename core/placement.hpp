// Decides which backend and device serve a call, and checks that they can reach its memory.
#pragma once

#include <cstddef>

#include "core/backend.hpp"
#include "core/catalogue.hpp"
#include "core/problem.hpp"

namespace polygemm::core {

/// Selects the call's device for as long as it lives.
class Placement {
 public:
  Placement(const Queue& queue, const Options& options);
  ~Placement();
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;

  [[nodiscard]] const Backend& backend() const { return *backend_; }
  [[nodiscard]] const Queue& queue() const { return queue_; }
  [[nodiscard]] const Target& target() const { return target_; }

  /// Gives the work to another backend that takes the same kernels and memory.
  void substitute(const Backend& backend) { backend_ = &backend; }

  /// Null on the host, and in an emulator.
  [[nodiscard]] const GpuBackend* gpu() const { return gpu_; }
  /// The GPU through which a host queue's matrices are staged, or null.
  [[nodiscard]] const GpuBackend* stager() const { return staged_ ? gpu_ : nullptr; }
  [[nodiscard]] bool has_left_callers_device() const {
    return gpu_ != nullptr && previous_device_ != queue_.device;
  }

  /// Throws unless the caller's queue can use memory at `data`.
  void require_reachable(const char* role, const void* data) const;
  void require_reachable(const char* role, const Operand& operand) const;
  void require_reachable(const Problem& problem, const Workspace& workspace) const;

 private:
  Queue queue_;
  Target target_;
  const Backend* backend_ = nullptr;
  const GpuBackend* gpu_ = nullptr;
  bool staged_ = false;
  int previous_device_ = 0;
};

/// The target that `options` names for planning, which need not be present.
Target named_target(const Options& options);

/// Memory from a backend's pool, returned in queue order.
class Allocation {
 public:
  Allocation(const Backend& backend, const Queue& queue, std::size_t bytes)
      : backend_(backend),
        queue_(queue),
        data_(bytes == 0 ? nullptr : backend.allocate(bytes, queue)) {}
  Allocation(const Placement& placement, std::size_t bytes)
      : Allocation(placement.backend(), placement.queue(), bytes) {}
  ~Allocation() {
    if (data_ != nullptr) backend_.release(data_, queue_);
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  [[nodiscard]] void* data() const { return data_; }

 private:
  const Backend& backend_;
  Queue queue_;
  void* data_;
};

}  // namespace polygemm::core
