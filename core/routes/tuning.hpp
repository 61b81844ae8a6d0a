// Lets the file in POLYGEMM_TUNING overrule the cost model.
#pragma once

#include "core/routes/planner.hpp"
#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// The file's kernel if it has one for this device and product, and otherwise the planner's.
Choice tuned_or_planned_route(const Placement& placement, const Request& request,
                              const Vetting& failure_of);

}  // namespace polygemm::core
