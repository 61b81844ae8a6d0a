// A kernel that has never run is chosen only where `polygemm selftest` has passed it.
#pragma once

#include <optional>
#include <string>

#include "core/runtime/placement.hpp"
#include "core/select/candidate.hpp"

namespace polygemm::core {

/// These never change while the process lives, so neither do its results.
const KernelNames* unlocked_on(const Placement& placement);
/// For a device that is not present: what passed on any of that target.
const KernelNames* unlocked_for(const Target& target);
const KernelNames* all_unlocked();

/// The request as it would be after a selftest, if that could differ.
std::optional<Request> with_all_unlocked(Request request);

/// Warns if the request cannot have `kernel`, which would run at `speed` times that of the plan.
void mention_locked(const Request& request, const KernelDescriptor& kernel, double speed,
                    Plan& plan);

}  // namespace polygemm::core
