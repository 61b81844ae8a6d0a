// Turns a route that has a scheme into steps on a backend.
#pragma once

#include <cstddef>

#include "core/placement.hpp"
#include "core/route.hpp"

namespace polygemm::core {

/// Everything happens only if `gate` is open, except for an emulation, which has its own.
void execute_in_panels(const Placement& placement, const Problem& problem, const Request& request,
                       const Route& route, std::byte* workspace, Gate gate = {});

/// Leaves beta * C, as such a route would.
void scale_c(const Placement& placement, const Problem& problem, const Route& route);

/// The whole product as chains, which need no workspace. Its operands must need no quantising.
ChainsStep chains_of_all(const Problem& problem, const Request& request);

}  // namespace polygemm::core
