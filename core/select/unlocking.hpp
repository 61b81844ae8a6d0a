// A kernel that has never run is chosen only where `polygemm selftest` has passed it.
#pragma once

#include <optional>
#include <string>

#include "core/runtime/placement.hpp"
#include "core/select/candidate.hpp"

namespace polygemm::core {

/// The kernels that selftest has passed on the device. The record is read once, so that results do
/// not change while the process lives.
const KernelNames* unlocked_on(const Placement& placement);
/// The same for a device that is not present: the kernels that passed on any device of that target.
const KernelNames* unlocked_for(const Target& target);
const KernelNames* all_unlocked();

/// The request as it would be after a selftest, if that could differ.
std::optional<Request> with_all_unlocked(Request request);

/// If `kernel` is locked, adds a warning that it would run at `speed` times the plan's speed.
void mention_locked(const Request& request, const KernelDescriptor& kernel, double speed,
                    Plan& plan);

}  // namespace polygemm::core
