// A product with a 2:4 operand. No kernel reads one, so it is expanded and multiplied as dense.
#pragma once

#include "core/placement.hpp"
#include "polygemm/plan.hpp"

namespace polygemm::core {

/// Whether A or B is stored sparse, or is pruned on the way in.
bool has_sparsity(const Problem& problem, const Options& options);

/// Both take a problem that has been validated.
void run_expanded(const Queue& queue, const Problem& problem, const Options& options);
Plan plan_expanded(const Queue& queue, const Problem& problem, const Options& options);

}  // namespace polygemm::core
