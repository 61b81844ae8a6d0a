// The layout of 2:4 operands, and their dense stand-ins.
#pragma once

#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// Aligned and without pointers, for the matrices of `panel`, which has K along its rows.
BasicCompressed<void> compressed_layout(const ConstMatrix& panel);

/// The same numbers in the dense format, with aligned values that have no pointer yet. The scales
/// stay the operand's own. K must run along its rows.
template <class Void>
BasicOperand<Void> dense_stand_in(BasicOperand<Void> panel) {
  const BasicMatrix<Void>& values = panel.values;
  panel.values = aligned_layout(values.element, values.rows, values.cols, values.batch);
  panel.format.sparsity = Sparsity::dense;
  panel.compressed = {};
  return panel;
}

/// The kept values of a sparse operand, as a dense one of half its depth. A dense one stays as it
/// is. Block scales would still count the dense terms.
inline Operand kept_part(Operand operand) {
  if (operand.format.sparse()) operand.values = operand.compressed.kept;
  operand.format.sparsity = Sparsity::dense;
  return operand;
}

/// Fills `dense` with the codes of a sparse panel, or with those that pruning leaves of a dense
/// one.
void expand_or_prune(const Placement& placement, const Operand& panel, const Matrix& dense);

/// Prunes a dense panel, and leaves its codes as they are.
void compress(const Placement& placement, const Operand& panel, const BasicCompressed<void>& to);

}  // namespace polygemm::core
