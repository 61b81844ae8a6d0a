// Plans the routes that work in panels. Like `best_route`, these leave a null kernel where there is
// no route, and `closest` then says why.
#pragma once

#include <vector>

#include "core/planner.hpp"

namespace polygemm::core {

/// The best route that emulates nothing. For a complex product, that is a real one.
Choice native_route(const Request& request, const Vetting& failure_of,
                    std::vector<Refusal>& closest);

/// The same, or an emulation if that is asked for, or meets the accuracy and is faster.
Choice native_or_emulated_route(const Request& request, const Vetting& failure_of,
                                std::vector<Refusal>& closest);

}  // namespace polygemm::core
