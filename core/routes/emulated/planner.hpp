// Plans the routes that work in panels. Like `best_route`, it leaves a null kernel where there is
// no route, and `closest` then says why.
#pragma once

#include <vector>

#include "core/routes/planner.hpp"

namespace polygemm::core {

/// The best route that emulates nothing, unless an emulation is asked for, or meets the accuracy
/// and is faster.
Choice native_or_emulated_route(const Request& request, const Vetting& failure_of,
                                std::vector<Refusal>& closest);

}  // namespace polygemm::core
