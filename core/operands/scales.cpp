#include "core/operands/scales.hpp"

#include <numeric>

#include "core/base/layout.hpp"
#include "core/steps/portable/source.hpp"

namespace polygemm::core {

bool has_block_scales(const Format& format) {
  const Format plain{.element = format.element, .sparsity = format.sparsity};
  return format.scaled() && format != plain.per_tensor() && format != plain.per_row();
}

int exponent_offset_of(const Format& format) {
  return format.element == Element::i8 && format.scale == ScaleEncoding::e8m0 ? -6 : 0;
}

Matrix scales_layout(const Format& format, std::int64_t rows, std::int64_t depth,
                     std::int64_t batch) {
  if (!format.scaled()) return {};
  const std::int64_t down = blocks_along(rows, format.block.rows);
  const std::int64_t across = blocks_along(depth, format.block.depth);
  return {nullptr, format.scale == ScaleEncoding::f32 ? Element::f32 : Element::u8,
          down,    across,
          across,  1,
          batch,   down * across};
}

Matrix in_tiles(Matrix grid, const ScaleTiling& tiling) {
  grid.col_stride = std::int64_t{tiling.tile_rows} * tiling.tile_cols;
  grid.row_stride = tiling.tile_rows * grid.cols;
  return grid;
}

Matrix aligned_layout(Element element, std::int64_t rows, std::int64_t cols, std::int64_t batch) {
  constexpr std::int64_t line_bytes = 128;
  const int bits = size_bits(element);
  const std::int64_t alignment_bytes = cols * bits / 8 < 8 * line_bytes ? chunk_bytes : line_bytes;
  const std::int64_t leading =
      round_up(cols, std::lcm<std::int64_t>(8 * alignment_bytes, bits) / bits);
  return {nullptr, element, rows, cols, leading, 1, batch, rows * leading};
}

Matrix aligned_like(const ConstMatrix& matrix, Element element) {
  return runs_down_columns(matrix)
             ? transposed(aligned_layout(element, matrix.cols, matrix.rows, matrix.batch))
             : aligned_layout(element, matrix.rows, matrix.cols, matrix.batch);
}

ConstMatrix without_unused_strides(ConstMatrix matrix) {
  if (matrix.rows <= 1) matrix.row_stride = 0;
  if (matrix.cols <= 1) matrix.col_stride = 0;
  if (matrix.batch <= 1) matrix.batch_stride = 0;
  return matrix;
}

RowScales row_scales_of(const ConstMatrix& scales) {
  const ConstMatrix plain = without_unused_strides(scales);
  return {static_cast<const float*>(plain.data), plain.row_stride, plain.batch_stride};
}

BlockScales block_scales_of(const ConstMatrix& scales, const Format& format) {
  const ConstMatrix plain = without_unused_strides(scales);
  return {plain.data,
          plain.row_stride,
          plain.col_stride,
          plain.batch_stride,
          format.block,
          format.scale,
          static_cast<std::int8_t>(exponent_offset_of(format))};
}

ScaledMatrix scaled_matrix_of(const Operand& operand) {
  const Format& format = operand.format;
  const bool is_by_rows = format.scaled() && !has_block_scales(format);
  return {without_unused_strides(operand.values), format.tensor_scale
                                                      ? row_scales_of(operand.tensor_scale)
                                                  : is_by_rows ? row_scales_of(operand.scales)
                                                               : RowScales{}};
}

BlockScales block_scales_of(const Operand& operand) {
  return has_block_scales(operand.format) ? block_scales_of(operand.scales, operand.format)
                                          : BlockScales{};
}

Source source_of(const Operand& operand) {
  return {scaled_matrix_of(operand), block_scales_of(operand)};
}

}  // namespace polygemm::core
