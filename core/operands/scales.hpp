// The layouts of an operand's values and scales, and their conversion to the arguments of steps.
#pragma once

#include <cstdint>

#include "core/steps/conversion_steps.hpp"
#include "polygemm/operand.hpp"

namespace polygemm::core {

/// Whether it has any scales but FP32 ones per tensor or per row, which an epilogue can apply.
bool has_block_scales(const Format& format);

/// The power of two that the format implies beside each scale.
int exponent_offset_of(const Format& format);

/// The element, extents and dense strides of the scales of `rows` x `depth` numbers.
Matrix scales_layout(const Format& format, std::int64_t rows, std::int64_t depth,
                     std::int64_t batch);

/// The strides that step over the tiles of a dense grid, whose extents are whole tiles.
Matrix in_tiles(Matrix grid, const ScaleTiling& tiling);

/// A row-major layout whose rows start on 16 bytes, or on cache lines if they are long enough that
/// this wastes little.
Matrix aligned_layout(Element element, std::int64_t rows, std::int64_t cols, std::int64_t batch);

/// An aligned layout with the extents of `matrix`, and the same contiguous axis.
Matrix aligned_like(const ConstMatrix& matrix, Element element);

/// The real parts of a complex matrix. Each imaginary part follows its real one. A real matrix is
/// returned unchanged.
template <class Void>
BasicMatrix<Void> real_parts(BasicMatrix<Void> matrix) {
  if (!is_complex(matrix.element)) return matrix;
  matrix.element = component_of(matrix.element);
  for (std::int64_t* stride : {&matrix.row_stride, &matrix.col_stride, &matrix.batch_stride})
    *stride *= 2;
  return matrix;
}

ConstMatrix without_unused_strides(ConstMatrix matrix);
RowScales row_scales_of(const ConstMatrix& scales);
BlockScales block_scales_of(const ConstMatrix& scales, const Format& format);

// The next three take an operand as rows x K. Axes of one element get a stride of zero.

/// The values, with the scales that an epilogue applies.
ScaledMatrix scaled_matrix_of(const Operand& operand);
/// The scales that an epilogue cannot apply.
BlockScales block_scales_of(const Operand& operand);
/// All of its values and scales as stored. Any rotation is not undone.
Source source_of(const Operand& operand);

template <class Void>
BasicOperand<Void> with_k_along_rows(const BasicOperand<Void>& operand) {
  return operand.k_axis == KAxis::down_columns ? transposed(operand) : operand;
}

}  // namespace polygemm::core
