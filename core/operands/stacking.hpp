// A batch that shares one operand is often one product in disguise. If its matrices share B, and
// those of A, C and D each continue the rows of the one before, they are one tall matrix times B.
// The same goes for a shared A and the columns.
#pragma once

#include "core/operands/problem.hpp"

namespace polygemm::core {

/// Whether the valid `problem` can run as one product, and give each element as the batch would.
bool can_stack_batch(const Problem& problem, const Options& options);

/// That product.
Problem with_batch_stacked(const Problem& problem);

}  // namespace polygemm::core
