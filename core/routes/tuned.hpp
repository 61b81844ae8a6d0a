// Lets the file in POLYGEMM_TUNING overrule the cost model, for a call of any kind.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

/// Asks `planner` for the file's kernel if that has one for this device and call, and otherwise, or
/// if that kernel is refused, for its own choice.
RoutePtr plan_tuned(const Site& site, const Call& form, const Options& options, Planner planner);

}  // namespace polygemm::core
