// Carries a host queue's matrices to a GPU and the result back.
#pragma once

#include <deque>

#include "core/placement.hpp"
#include "core/problem.hpp"

namespace polygemm::core {

/// The problem as it will lie on the device, with null pointers for what must be copied. It lets a
/// staged call be planned, and refused, before anything moves.
Problem staged_layout(const Placement& placement, const Problem& host);

class StagedProblem {
 public:
  /// Copies what the call will read. Memory that the GPU already reaches is used in place.
  StagedProblem(const Placement& placement, const Problem& host);

  [[nodiscard]] const Problem& on_device() const { return device_; }

  /// Waits for the work, and writes D's elements and no others.
  void download() const;

 private:
  void* allocate(const ConstMatrix& layout);
  void upload(const ConstMatrix& host, ConstMatrix& device);

  const Placement& placement_;
  Matrix host_d_;
  Problem device_;
  std::deque<Allocation> allocations_;
};

}  // namespace polygemm::core
