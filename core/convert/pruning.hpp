// Converts between dense and 2:4 operands, which have K along their rows.
#pragma once

#include "core/operands/sparsity.hpp"
#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// Fills `dense` with the codes of a sparse operand, or with a dense operand's after pruning.
void expand_or_prune(const Placement& placement, const Operand& operand, const Matrix& dense);

/// Prunes a dense operand into the compressed form `to`, without rounding it.
void compress(const Placement& placement, const Operand& operand, const BasicCompressed<void>& to);

}  // namespace polygemm::core
