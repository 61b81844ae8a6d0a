// Turns a route that has a scheme into steps on a backend.
#pragma once

#include <cstddef>

#include "core/runtime/placement.hpp"
#include "core/select/candidate.hpp"

namespace polygemm::core {

/// Everything happens only if `predicate` is open, except for an emulation, which has its own.
void execute_in_panels(const Placement& placement, const Problem& problem, const Request& request,
                       const Candidate& route, std::byte* workspace, Predicate predicate = {});

/// Leaves beta * C, as such a route would.
void scale_c(const Placement& placement, const Problem& problem, const Candidate& route);

/// The whole product as chains, which need no workspace. Its operands must need no quantising.
ChainsStep chains_of_all(const Problem& problem, const Request& request);

}  // namespace polygemm::core
