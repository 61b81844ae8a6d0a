// The route of last resort when the pool is empty. Each element of D is one chain of FP64
// multiply-adds on operands as they are stored, so it needs no workspace, even for post-ops.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

/// Whether the caller has left the choice of route to the library.
bool may_change_route(const Request& request);

/// Throws if an operand has scales to be found, if D is quantised, or if the call's tolerance is
/// tighter than an FP64 sum's.
RoutePtr plan_chains(const Request& request, const Call& form);

}  // namespace polygemm::core
