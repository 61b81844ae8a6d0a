// Allocates a tree's workspace from the pool, all at once and before any work. If the pool has too
// little, it tries smaller blocks as long as those are the fastest option, then kernels that read
// the operands in place, and finally no workspace at all. Only smaller blocks keep the same bits.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

/// `planner` made the route from the call's form and `options`, and is asked again if memory is
/// short. Throws `NoWorkspace`, having left D alone, if every way needs more than the pool has.
void run_from_pool(const Route& route, const Execution& execution, const Call& call,
                   Planner planner, const Options& options);

}  // namespace polygemm::core
