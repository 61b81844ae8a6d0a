// The sweeps that prepare block-scaled operands for a kernel: folding the scales into the elements,
// or copying them into the kernel's layout.
#pragma once

#include <cstdint>

#include "core/base/layout.hpp"
#include "core/steps/conversion_steps.hpp"
#include "core/steps/portable/exact_product.hpp"
#include "core/steps/portable/source.hpp"

namespace polygemm::core {

/// The exponent of the row scale that the epilogue applies, for a row whose largest E8M0 code is
/// `top`. It is zero where that would not be a normal FP32 scale, as in a row of zeros.
POLYGEMM_HD int row_exponent(const WidenStep& step, int top) {
  const int exponent = top - detail::e8m0_bias + step.blocks.exponent_offset - step.most_exponent;
  return top == detail::e8m0_nan || exponent < -100 ? 0 : exponent;
}

/// A NaN scale makes its elements NaN, which counts as exact unless they are folded into FP8.
POLYGEMM_HD bool is_in_window(const WidenStep& step, int code, int left_exponent) {
  if (code == detail::e8m0_nan) return step.row_scales.data == nullptr;
  const int exponent = code - detail::e8m0_bias + step.blocks.exponent_offset - left_exponent;
  return exponent >= step.least_exponent && exponent <= step.most_exponent;
}

struct FindRowScales {
  WidenStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(step.row_scales); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position at = position_in(step.row_scales, index);
    const std::int64_t count = blocks_along(step.codes.cols, step.blocks.block.depth);
    std::uint32_t top = 0;
    for (Position block = block_at(step.blocks, at); block.col < count; ++block.col) {
      top = greater(top, scale_code(step.blocks, offset_of(step.blocks, block)));
    }
    store_global(
        step.row_scales.data, offset_of(step.row_scales, at),
        static_cast<float>(detail::power_of_two(row_exponent(step, static_cast<int>(top)))));
  }
};

/// One item for each element from `first_col` on.
struct WidenElements {
  WidenStep step;
  std::int64_t first_col = 0;

  [[nodiscard]] POLYGEMM_HD Matrix lines() const {
    Matrix matrix = step.destination;
    matrix.cols -= first_col;
    return runs_down_columns(step.destination) ? transposed(matrix) : matrix;
  }
  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(lines()); }

  POLYGEMM_HD void run(std::int64_t index) const {
    Position at = position_in(lines(), index);
    if (runs_down_columns(step.destination)) at = {at.batch, at.col, at.row};
    at.col += first_col;
    const double element = load_packed(step.codes, at);
    const std::uint32_t code =
        step.blocks.data == nullptr
            ? detail::e8m0_bias
            : scale_code(step.blocks, offset_of(step.blocks, block_at(step.blocks, at)));
    const int left =
        step.row_scales.data == nullptr
            ? 0
            : detail::exponent_of(load_global<float>(
                  step.row_scales.data, offset_of(step.row_scales, {at.batch, at.row, 0})));
    // Zeros and NaNs come out right under any scale.
    if (step.guard != nullptr && (fabs(element) > 0 || code == detail::e8m0_nan) &&
        !is_in_window(step, static_cast<int>(code), left)) {
      store_agreed(step.guard, 0, step.alarm);
    }
    store(step.destination, at,
          element * scale_value(step.blocks, code) * detail::power_of_two(-left));
  }
};

/// The offset of a scale in a tiled layout. `at` counts scales, not elements.
template <class Strided>
POLYGEMM_HD std::int64_t tiled_offset(const Strided& scales, const ScaleTiling& tiling,
                                      Position at) {
  const std::int64_t row = at.row % tiling.tile_rows;
  const std::int64_t in_tile = (row % 32 * (tiling.tile_rows / 32) + row / 32) * tiling.tile_cols +
                               at.col % tiling.tile_cols;
  return offset_of(scales, {at.batch, at.row / tiling.tile_rows, at.col / tiling.tile_cols}) +
         in_tile;
}

struct CopyScales {
  CopyScalesStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(step.to); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const bool turns = runs_down_columns(step.to);
    Position at = position_in(turns ? transposed(step.to) : step.to, index);
    if (turns) at = {at.batch, at.col, at.row};
    const Position first{at.batch, at.row * step.block.rows, at.col * step.block.depth};
    const BlockScales& from = step.from;
    const bool is_inside =
        first.row < greater(step.operand_rows, 1) && first.col < greater(step.depth, 1);
    std::uint32_t code = detail::encode_scale(step.encoding, is_inside ? 1 : step.padding, false);
    if (is_inside && from.data != nullptr) {
      code = scale_code(from, tiled_offset(from, step.from_tiling, block_at(from, first)));
      if (from.encoding != step.encoding)
        code = detail::encode_scale(step.encoding, scale_value(from, code), false);
    }
    store_code(step.to.data, scale_size_bytes(step.encoding),
               tiled_offset(step.to, step.to_tiling, at), code);
  }
};

struct MultiplyExactly {
  ExactStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(step.epilogue.d); }

  POLYGEMM_HD void run(std::int64_t index) const { finish_exactly(step, index); }
};

}  // namespace polygemm::core
