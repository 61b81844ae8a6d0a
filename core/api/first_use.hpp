// A kernel that has only ever run in an emulator must pass a quick check on each real device before
// the planner may choose it there.
#pragma once

#include <string>

#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// Runs a few small products with the kernel, offloaded from a host queue. Returns what it got
/// wrong, or an empty string.
std::string check_kernel(const Queue& queue, const KernelDescriptor& kernel);

/// What the kernel got wrong on the placement's device, or an empty string if it may be chosen. The
/// check runs once in a process, on a stream of its own, and in pinned memory if the device's pool
/// is short.
std::string first_use_failure(const Placement& placement, const KernelDescriptor& kernel);

}  // namespace polygemm::core
