// The sweep that copies block scales into another layout.
#pragma once

#include <cstdint>

#include "core/base/layout.hpp"
#include "core/steps/portable/source.hpp"
#include "core/steps/row_shift_steps.hpp"

namespace polygemm::core {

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

/// Multiplies a scale by `factor`, and replaces it with `ceiling` if its magnitude is then larger.
struct Rescaling {
  double factor = 1;
  double ceiling = detail::infinity();
};

POLYGEMM_HD std::uint32_t rescaled(const CopyScalesStep& step, std::uint32_t code,
                                   const Rescaling& rescaling) {
  const double scale = scale_value(step.from, code) * rescaling.factor;
  const bool is_capped = fabs(scale) > rescaling.ceiling;
  if (step.from.encoding == step.encoding && rescaling.factor == 1 && !is_capped) return code;
  return detail::encode_scale(step.encoding, is_capped ? rescaling.ceiling : scale, false);
}

/// `at` counts the scales of the copy.
POLYGEMM_HD void copy_scale(const CopyScalesStep& step, Position at, const Rescaling& rescaling) {
  const Position first{at.batch, at.row * step.block.rows, at.col * step.block.depth};
  const BlockScales& from = step.from;
  const bool is_inside =
      first.row < greater(step.operand_rows, 1) && first.col < greater(step.depth, 1);
  std::uint32_t code = detail::encode_scale(step.encoding, is_inside ? 1 : step.padding, false);
  if (is_inside && from.data != nullptr) {
    code = rescaled(step,
                    scale_code(from, tiled_offset(from, step.from_tiling, block_at(from, first))),
                    rescaling);
  }
  store_code(step.to.data, scale_size_bytes(step.encoding),
             tiled_offset(step.to, step.to_tiling, at), code);
}

/// Copies every `stride`th scale of a row, from `at` on. The source is not tiled.
POLYGEMM_HD void copy_row_of_scales(const CopyScalesStep& step, Position at, int stride,
                                    const Rescaling& rescaling) {
  const BlockScales& from = step.from;
  // The usual case needs none of the divisions, which would take a GPU longer than the copy.
  if (from.block == step.block && step.to_tiling.tile_rows == 1 &&
      at.row * step.block.rows < step.operand_rows) {
    for (; at.col < step.to.cols && at.col * step.block.depth < step.depth; at.col += stride) {
      store_code(step.to.data, scale_size_bytes(step.encoding), offset_of(step.to, at),
                 rescaled(step, scale_code(from, offset_of(from, at)), rescaling));
    }
  }
  for (; at.col < step.to.cols; at.col += stride) copy_scale(step, at, rescaling);
}

struct CopyScales {
  CopyScalesStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(step.to); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const bool turns = runs_down_columns(step.to);
    const Position at = position_in(turns ? transposed(step.to) : step.to, index);
    copy_scale(step, turns ? Position{at.batch, at.col, at.row} : at, {});
  }
};

}  // namespace polygemm::core
