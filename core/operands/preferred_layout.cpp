// The layout of a quantised operand that kernels read fastest.
#include "core/base/float_environment.hpp"
#include "core/base/tiling.hpp"
#include "core/operands/sparsity.hpp"
#include "core/operands/validation.hpp"
#include "polygemm/operand.hpp"

namespace polygemm {

MutableOperand preferred_layout(const Format& format, std::int64_t rows, std::int64_t depth,
                                std::int64_t batch) {
  const core::DefaultFloatEnvironment environment;
  core::validate_format("the result", format);
  core::validate_matrix("the result", {nullptr, format.element, rows, depth, 0, 0, batch});
  Matrix scales = core::scales_layout(format, rows, depth, batch);
  if (scales.element == Element::u8) {
    // Kernels load the scales of 128 bytes of codes, or of 128 elements, as one word.
    constexpr std::int64_t word_bytes = 8;
    if (scales.cols > word_bytes) scales.row_stride = core::round_up(scales.cols, word_bytes);
    scales.batch_stride = scales.rows * scales.row_stride;
  } else if (core::has_block_scales(format) && format.block.rows == 1) {
    // A pipeline stage takes one scale from each row, so those are made contiguous.
    scales.row_stride = 1;
    scales.col_stride = scales.rows;
  }
  MutableOperand layout{
      core::aligned_layout(format.element, rows, depth, batch), format, scales,
      format.tensor_scale ? core::scales_layout(f32.per_tensor(), rows, depth, batch) : Matrix{},
      KAxis::along_rows};
  if (format.sparse()) layout.compressed = core::compressed_layout(layout.values);
  return layout;
}

}  // namespace polygemm
