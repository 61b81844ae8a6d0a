// What the core knows of an operand's scales.
#pragma once

#include <cstdint>

#include "core/steps/conversion_steps.hpp"
#include "polygemm/operand.hpp"

namespace polygemm::core {

/// Whether it has any scales but FP32 ones per tensor or per row, which an epilogue can apply.
bool has_block_scales(const Format& format);

/// The power of two that the format implies beside each scale.
int exponent_offset_of(const Format& format);

/// Of the scales of `rows` x `depth` numbers: their element and extents, and dense strides.
Matrix scales_layout(const Format& format, std::int64_t rows, std::int64_t depth,
                     std::int64_t batch);

/// The strides that step over the tiles of a dense grid, whose extents are whole tiles.
Matrix in_tiles(Matrix grid, const ScaleTiling& tiling);

/// Rows that start on 16 bytes, and on cache lines once that wastes little.
Matrix aligned_layout(Element element, std::int64_t rows, std::int64_t cols, std::int64_t batch);

/// The same with the extents of `matrix`, and its finer axis.
Matrix aligned_like(const ConstMatrix& matrix, Element element);

/// Of a complex matrix. Each imaginary part follows its real one. Any other matrix stays as it is.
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

// These take operands with K along their rows. Axes of one element get a stride of zero.

/// The values, with the scales that an epilogue applies.
ScaledMatrix panel_of(const Operand& operand);
/// The rest of its scales.
BlockScales block_scales_of(const Operand& operand);
/// Its numbers as stored, which are still rotated.
Source source_of(const Operand& operand);

template <class Void>
BasicOperand<Void> with_k_along_rows(const BasicOperand<Void>& operand) {
  return operand.k_axis == KAxis::down_columns ? transposed(operand) : operand;
}

}  // namespace polygemm::core
