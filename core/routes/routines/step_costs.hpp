// The predicted times of the routines' steps.
#pragma once

#include "core/routes/site.hpp"
#include "core/steps/routine_steps.hpp"

namespace polygemm::core {

double step_seconds(const Site& site, const RoutineStep& step);

/// What it costs the host to wait for the queue and read a few bytes.
double waiting_seconds(const Site& site);

}  // namespace polygemm::core
