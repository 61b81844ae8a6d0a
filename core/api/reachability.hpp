// Checks that a call's matrices and lists lie in memory that its device can use.
#pragma once

#include "core/operands/call.hpp"
#include "core/routes/site.hpp"
#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// Throws unless the call's memory is where its steps can use it. `post_ops_placement` applies the
/// post-ops: it is the host for an offloaded call, and otherwise `placement` itself.
void require_reachable(const Site& site, const Placement& placement,
                       const Placement& post_ops_placement, const Call& call,
                       const Workspace& workspace);

}  // namespace polygemm::core
