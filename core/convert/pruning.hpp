// Converts between dense and 2:4 operands, which have K along their rows.
#pragma once

#include "core/operands/sparsity.hpp"
#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// Fills `dense` with the codes of a sparse panel, or with those that pruning leaves of a dense
/// one.
void expand_or_prune(const Placement& placement, const Operand& panel, const Matrix& dense);

/// Prunes a dense panel, and leaves its codes as they are.
void compress(const Placement& placement, const Operand& panel, const BasicCompressed<void>& to);

}  // namespace polygemm::core
