// Decides which backend and device serve a call, and checks that they can reach its memory.
#pragma once

#include <cstddef>
#include <optional>
#include <utility>

#include "core/operands/problem.hpp"
#include "core/steps/backend.hpp"
#include "core/targets/catalogue.hpp"
#include "polygemm/error.hpp"

namespace polygemm::core {

/// Makes a queue's context current on this thread for as long as it lives, and then restores the
/// caller's.
class ContextScope {
 public:
  ContextScope(const GpuBackend& gpu, const Queue& queue)
      : gpu_(gpu), callers_(gpu.current_context()), own_(gpu.enter(queue, callers_)) {}
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  [[nodiscard]] const Context& context() const { return own_; }

 private:
  const GpuBackend& gpu_;
  Context callers_;
  Context own_;
};

/// The backend, device and queue of one call. On a GPU, it keeps the call's context current for as
/// long as it lives.
class Placement {
 public:
  Placement(const Queue& queue, const Options& options);
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;

  [[nodiscard]] const Backend& backend() const { return *backend_; }
  [[nodiscard]] const Queue& queue() const { return queue_; }
  [[nodiscard]] const Target& target() const { return target_; }

  /// Gives the work to another backend that takes the same kernels and memory.
  void substitute(const Backend& backend) { backend_ = &backend; }

  /// Null on the host, and in an emulator.
  [[nodiscard]] const GpuBackend* gpu() const { return gpu_; }
  /// The GPU to which a host queue's call is offloaded, or null.
  [[nodiscard]] const GpuBackend* offload_gpu() const { return is_offloaded_ ? gpu_ : nullptr; }
  [[nodiscard]] Context context() const { return scope_ ? scope_->context() : Context{}; }

  /// Throws unless the caller's queue can use memory at `data`.
  void require_reachable(const char* role, const void* data) const;
  void require_reachable(const char* role, const Operand& operand) const;
  void require_reachable(const Problem& problem, const Workspace& workspace) const;

 private:
  Queue queue_;
  Target target_;
  const Backend* backend_ = nullptr;
  const GpuBackend* gpu_ = nullptr;
  bool is_offloaded_ = false;
  std::optional<ContextScope> scope_;
};

/// The target that `options` names for planning, which need not be present.
Target named_target(const Options& options);

/// The pool had too little. Every route allocates all its memory before it writes D, so after this
/// error another may be tried. That is not so after the runtime's other out-of-memory errors.
class NoWorkspace : public Error {
 public:
  explicit NoWorkspace(const Error& cause) : Error(cause) {}
};

/// Memory from a backend's pool, returned in queue order.
class Allocation {
 public:
  Allocation(const Backend& backend, const Queue& queue, std::size_t bytes);
  Allocation(const Placement& placement, std::size_t bytes)
      : Allocation(placement.backend(), placement.queue(), bytes) {}
  ~Allocation() {
    if (data_ != nullptr) backend_.release(data_, queue_);
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  [[nodiscard]] void* data() const { return data_; }
  /// The memory is then never returned.
  [[nodiscard]] void* keep() { return std::exchange(data_, nullptr); }

 private:
  const Backend& backend_;
  Queue queue_;
  void* data_ = nullptr;
};

}  // namespace polygemm::core
