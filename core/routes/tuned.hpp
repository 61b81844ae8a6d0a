// Lets the file in POLYGEMM_TUNING overrule the cost model, for a call of any kind.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

/// If the file has a kernel for this device and call, asks `planner` for that kernel. If it has
/// none, or the kernel is refused, `planner` chooses freely.
RoutePtr plan_tuned(const Site& site, const Call& form, const Options& options, Planner planner);

}  // namespace polygemm::core
