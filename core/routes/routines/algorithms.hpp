// Brings each routine to the one side and triangle that its algorithm has. Transposing a matrix
// only exchanges its strides, so that costs nothing.
#pragma once

#include "core/routes/routines/work.hpp"
#include "polygemm/routine_call.hpp"

namespace polygemm::core {

/// The call must be valid.
Outcome run_algorithm(Work& work, const RoutineCall& call);

}  // namespace polygemm::core
