// The sweeps of a `RangeCheckStep`. Item i checks part i of both operands.
#pragma once

#include <cstdint>

#include "core/base/layout.hpp"
#include "core/steps/portable/source.hpp"
#include "core/steps/range_check_steps.hpp"

namespace polygemm::core {

/// A part of an `ElementCheck` is a run of this many elements that are adjacent in memory.
inline constexpr int checked_run = 16;

/// The operand's values, transposed if need be so that those runs lie along the rows.
POLYGEMM_HD ConstMatrix lines_of(const ElementCheck& check) {
  const ConstMatrix& values = check.source.values;
  return runs_down_columns(values) ? transposed(values) : values;
}

POLYGEMM_HD std::int64_t parts_of(const ElementCheck& check) {
  const ConstMatrix lines = lines_of(check);
  return lines.batch * lines.rows * ceil_div(lines.cols, checked_run);
}

/// Unscaled 16-bit floats need no decoding, because a float's code grows with its magnitude.
POLYGEMM_HD bool has_small_code(const ConstMatrix& lines, Position first, int length,
                                std::uint32_t least_code) {
  const std::int64_t offset = offset_of(lines, first);
  bool found = false;
  for (int i = 0; i < checked_run; ++i) {
    const std::int64_t own = offset + lesser(i, length - 1) * lines.col_stride;
    const std::uint32_t magnitude = load_global<std::uint16_t>(lines.data, own) & 0x7fffU;
    found |= magnitude != 0 && magnitude < least_code;
  }
  return found;
}

POLYGEMM_HD bool fails(const ElementCheck& check, std::int64_t part) {
  const ConstMatrix lines = lines_of(check);
  ConstMatrix runs = lines;
  runs.cols = ceil_div(lines.cols, checked_run);
  Position at = position_in(runs, part);
  at.col *= checked_run;
  const auto length = static_cast<int>(lesser(lines.cols - at.col, checked_run));
  const bool is_scaled = check.source.scales.data != nullptr || check.divisors.data != nullptr;
  if (!is_scaled && (lines.element == Element::f16 || lines.element == Element::bf16)) {
    const std::uint64_t least_code = lines.element == Element::f16
                                         ? detail::encode(Element::f16, check.least)
                                         : detail::encode(Element::bf16, check.least);
    return has_small_code(lines, at, length, static_cast<std::uint32_t>(least_code));
  }
  for (int i = 0; i < length; ++i, ++at.col) {
    const std::int64_t row = runs_down_columns(check.source.values) ? at.col : at.row;
    const double number = load_packed(lines, at) * scale_of(check.source.scales, at.batch, row);
    const double least = check.least * scale_of(check.divisors, at.batch, row);
    if (number != 0 && fabs(number) < least) return true;
  }
  return false;
}

/// A part of a `ScaleCheck` is one block. Only the extents of the result mean anything.
POLYGEMM_HD ConstMatrix blocks_of(const ScaleCheck& check) {
  ConstMatrix blocks = check.codes;
  blocks.rows = blocks_along(blocks.rows, check.blocks.block.rows);
  blocks.cols = blocks_along(blocks.cols, check.blocks.block.depth);
  return blocks;
}

POLYGEMM_HD std::int64_t parts_of(const ScaleCheck& check) {
  return check.blocks.data == nullptr ? 0 : count_of(blocks_of(check));
}

POLYGEMM_HD bool fails(const ScaleCheck& check, std::int64_t part) {
  const BlockScales& scales = check.blocks;
  const Position block = position_in(blocks_of(check), part);
  const double scale = fabs(scale_value(scales, scale_code(scales, offset_of(scales, block))));
  if (scale > check.window.most) return true;
  const bool is_too_small = scale > 0 && scale < check.window.least;
  if (!is_too_small) return false;
  // Quantisers give a block of zeros their least scale, and padding is full of such blocks.
  const auto end_of = [](std::int64_t index, std::int32_t extent, std::int64_t length) {
    return extent == Block::whole ? length : lesser((index + 1) * extent, length);
  };
  const std::int64_t end_row = end_of(block.row, scales.block.rows, check.codes.rows);
  const std::int64_t end_col = end_of(block.col, scales.block.depth, check.codes.cols);
  for (std::int64_t row = block.row * scales.block.rows; row < end_row; ++row) {
    for (std::int64_t col = block.col * scales.block.depth; col < end_col; ++col) {
      if (load_packed(check.codes, {block.batch, row, col}) != 0) return true;
    }
  }
  return false;
}

template <class Check>
struct CheckOperands {
  RangeCheckStep<Check> step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const {
    return greater(parts_of(step.a), parts_of(step.b));
  }

  POLYGEMM_HD void run(std::int64_t index) const {
    if ((index < parts_of(step.a) && fails(step.a, index)) ||
        (index < parts_of(step.b) && fails(step.b, index)))
      store_agreed(step.word, 0, step.alarm);
  }
};

}  // namespace polygemm::core
