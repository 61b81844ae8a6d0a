#include "core/routes/direct/operands.hpp"

#include <utility>

#include "core/operands/sparsity.hpp"

namespace polygemm::core {

Side side_of(const Operand& operand) {
  return {scaled_matrix_of(kept_part(operand)), block_scales_of(operand), nullptr,
          operand.format.sparse() ? without_unused_strides(operand.compressed.positions)
                                  : ConstMatrix{},
          operand.is_conjugated && is_complex(operand.values.element)};
}

MultiplyStep step_of(const Problem& problem, Side a, Side b, bool swapped) {
  if (swapped) std::swap(a, b);
  // Adding zero turns a beta of -0 into +0, which kernels rely on.
  Epilogue epilogue{
      problem.alpha.real, problem.beta.real + 0.0, a.matrix.scales, b.matrix.scales, {}, {},
      problem.alpha.imag, problem.beta.imag};
  if (problem.beta != 0)
    epilogue.c = without_unused_strides(swapped ? transposed(problem.c) : problem.c);
  epilogue.d = swapped ? transposed(problem.d) : problem.d;
  const FusedPostOps post_ops =
      problem.fused_post_ops != nullptr ? *problem.fused_post_ops : FusedPostOps{};
  return {.a = a.matrix.values,
          .b = b.matrix.values,
          .epilogue = epilogue,
          .a_blocks = a.blocks,
          .b_blocks = b.blocks,
          .a_conversion = a.conversion,
          .b_conversion = b.conversion,
          .post_ops = swapped ? post_ops.turned() : post_ops,
          .positions = a.positions,
          .conjugates_a = a.is_conjugated,
          .conjugates_b = b.is_conjugated};
}

MultiplyStep unpacked_step(const Problem& problem, bool swapped) {
  return step_of(problem, side_of(problem.a), side_of(transposed(problem.b)), swapped);
}

MutableOperand quantized_copy(const Operand& given, const Format& used, const OperandFeed& side,
                              std::byte* workspace) {
  const auto& [values, scales, tensor_scale] = side.quantized;
  MutableOperand result{placed(values, workspace), used, placed(scales, workspace),
                        placed(tensor_scale, workspace)};
  if (side.rounds_on_read) {
    const ConstMatrix& shape = given.values;
    result.values = preferred_layout(used, shape.rows, shape.cols, shape.batch).values;
  }
  return result;
}

}  // namespace polygemm::core
