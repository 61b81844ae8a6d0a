// What the backends that run on the CPU share: host memory, and every step but the multiply.
#pragma once

#include "core/steps/backend.hpp"

namespace polygemm::host {

class HostBackend : public core::Backend {
 public:
  [[nodiscard]] std::span<const core::Device> devices() const final;
  [[nodiscard]] void* allocate(std::size_t bytes, const Queue& queue) const final;
  void release(void* data, const Queue& queue) const noexcept final;
  void run(const core::Step& step, const Queue& queue) const final;
  void run_routine_step(const core::RoutineStep& step, const Queue& queue) const final;
  [[nodiscard]] core::Launch bind(const core::KernelDescriptor& kernel,
                                  const core::MultiplyStep& step, const Queue& queue) const final;

 private:
  /// May run out of memory for its packed panels, but only before it writes to D.
  virtual void multiply(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                        const Queue& queue) const = 0;
};

}  // namespace polygemm::host
