// The layout of 2:4 operands, and their dense stand-ins.
#pragma once

#include "core/base/tiling.hpp"
#include "core/operands/scales.hpp"

namespace polygemm::core {

/// The aligned layout, without pointers, of the 2:4 form of `matrix`, which is rows x K.
inline BasicCompressed<void> compressed_layout(const ConstMatrix& matrix) {
  return {aligned_layout(matrix.element, matrix.rows, 2 * ceil_div(matrix.cols, sparse_group),
                         matrix.batch),
          aligned_layout(Element::u8, matrix.rows, ceil_div(matrix.cols, positions_span),
                         matrix.batch)};
}

/// The same numbers in the dense format, with aligned values that have no pointer yet. The scales
/// stay the operand's own. K must run along its rows.
template <class Void>
BasicOperand<Void> dense_stand_in(BasicOperand<Void> operand) {
  const BasicMatrix<Void>& values = operand.values;
  operand.values = aligned_layout(values.element, values.rows, values.cols, values.batch);
  operand.format.sparsity = Sparsity::dense;
  operand.compressed = {};
  return operand;
}

/// The kept values of a sparse operand, as a dense operand of half its K. A dense one is returned
/// unchanged. Block scales are not adjusted, and still index the dense terms.
inline Operand kept_part(Operand operand) {
  if (operand.format.sparse()) operand.values = operand.compressed.kept;
  operand.format.sparsity = Sparsity::dense;
  return operand;
}

}  // namespace polygemm::core
