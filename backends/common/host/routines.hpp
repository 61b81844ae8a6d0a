// The routines' steps on the host. They define the bits that a GPU's kernels must give.
#pragma once

#include "core/steps/routine_steps.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::host {

void run_routine_step(const core::RoutineStep& step, const Queue& queue);

}  // namespace polygemm::host
