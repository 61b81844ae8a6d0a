// What a call does when the pool cannot lend the workspace of its route. It takes smaller panels
// while those are the faster way, then a kernel that reads the operands in place, and at last
// chains of FP64 multiply-adds. Only the smaller panels are sure to give the same bits.
#pragma once

#include "core/runtime/placement.hpp"
#include "core/select/candidate.hpp"

namespace polygemm::core {

/// Whether the caller has left the choice of route to the library.
bool may_change_route(const Request& request);

/// Returns false, having left D alone, if every way needs more than the pool has.
[[nodiscard]] bool execute_in_less_memory(const Placement& placement, const Problem& problem,
                                          const Request& request, const Candidate& route);

/// The last of those ways. It returns false if an operand has scales to be found or is sparse, or
/// if the call's tolerance is tighter than an FP64 sum's.
[[nodiscard]] bool execute_in_chains(const Placement& placement, const Problem& problem,
                                     const Request& request, const ChainsStep::PostOps& post_ops);

}  // namespace polygemm::core
