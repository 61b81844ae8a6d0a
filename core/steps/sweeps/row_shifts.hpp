// Finds the shift and the excess of a row of block scales. The routines take a *team*, which shares
// the work on one row: a single thread on the host, and a warp on a GPU.
#pragma once

#include <cstdint>

#include "core/steps/portable/source.hpp"
#include "core/steps/row_shift_steps.hpp"
#include "core/steps/sweeps/copy_scales.hpp"
#include "core/steps/sweeps/excess.hpp"

namespace polygemm::core {

struct LoneThread {
  static constexpr int size = 1;
  static POLYGEMM_HD int member() { return 0; }
  static POLYGEMM_HD int largest(int own) { return own; }
};

/// The exponent of an infinite or NaN scale.
inline constexpr int boundless_exponent = 1024;

struct Shift {
  int bits = 0;  ///< The row's scales are divided by two to this power.
  Excess excess{};
};

/// The shift of a row whose scales lie in `span`.
POLYGEMM_HD Shift shift_for(const RowShifts& shifts, Binades span) {
  constexpr int farthest = 126;  // The row scale must be a normal FP32 number.
  const ShiftRule& rule = shifts.rule;
  const int wanted = greater(span.most - rule.aimed.most, lesser(span.least - rule.aimed.least, 0));
  const int bits = shifts.scales == nullptr ? 0 : lesser(greater(wanted, -farthest), farthest);
  const Binades shifted{span.least - bits, span.most - bits};
  const auto counted = [](bool counts, int binades) {
    return static_cast<std::uint8_t>(counts ? lesser(greater(binades, 0), 0xff) : 0);
  };
  const std::uint8_t below =
      counted(rule.limit.is_shared || bits > 0, rule.spare.least - shifted.least);
  Excess excess{.above =
                    counted(!rule.limit.is_shared && bits < 0, shifted.most - rule.spare.most)};
  if (rule.is_of_a) excess.below_in_a = below;
  if (!rule.is_of_a) excess.below_in_b = below;
  if (rule.limit.is_shared && !rule.limit.is_strict && bits > 0) excess.state = Excess::lowered;
  if (shifted.least < rule.exact.least || shifted.most > rule.exact.most)
    excess.state = Excess::unfit;
  return {bits, excess};
}

/// Whether a shift that was found from the scales alone can stand. If not, the cause may be a block
/// of zeros, to which quantisers give their least scale.
POLYGEMM_HD bool is_ordinary(const Shift& shift) {
  constexpr int reach = 64;
  return bits_of(shift.excess) == 0 && shift.bits >= -reach && shift.bits <= reach;
}

/// The span of all scales of a row, whatever their blocks hold. `first` is its first block.
template <class Team>
POLYGEMM_HD Binades span_of_scales(const BlockScales& scales, Position first, std::int64_t count) {
  constexpr int f32_bias = 127;
  constexpr int fraction_bits = 23;
  constexpr int special_field = 0xff;
  const std::int64_t offset = offset_of(scales, first);
  // Both encodings are reduced to FP32's exponent field.
  Binades fields{special_field, 0};
  const auto include = [&fields](int least, int most) {
    fields = {lesser(fields.least, least), greater(fields.most, most)};
  };
  if (scales.encoding == ScaleEncoding::f32) {
    for (std::int64_t index = Team::member(); index < count; index += Team::size) {
      const std::uint32_t magnitude =
          load_global<std::uint32_t>(scales.data, offset + index * scales.col_stride) & 0x7fffffff;
      const auto field = static_cast<int>(magnitude >> fraction_bits);
      include(field == 0 ? -fraction_bits : field, field + (magnitude << 9 != 0 ? 1 : 0));
    }
  } else {
    const auto* codes = static_cast<const std::uint8_t*>(scales.data) + offset;
    const bool has_words =
        scales.col_stride == 1 && reinterpret_cast<std::uintptr_t>(codes) % 4 == 0;
    const std::int64_t words = has_words ? count / 4 : 0;
    for (std::int64_t index = Team::member(); index < words; index += Team::size) {
      const auto word = load_global<std::uint32_t>(codes, index);
      for (int byte = 0; byte < 4; ++byte) {
        const auto code = static_cast<int>(word >> 8 * byte & 0xff);
        include(code, code);
      }
    }
    for (std::int64_t index = 4 * words + Team::member(); index < count; index += Team::size) {
      const int code = load_global<std::uint8_t>(codes, index * scales.col_stride);
      include(code, code);
    }
  }
  const int most = Team::largest(fields.most);
  const int bias = f32_bias - scales.exponent_offset;
  return {-Team::largest(-fields.least) - bias,
          most >= special_field ? boundless_exponent : most - bias};
}

POLYGEMM_HD bool holds_only_zeros(const ConstMatrix& codes, const Block& extents, Position block) {
  const auto end_of = [](std::int64_t index, std::int32_t extent, std::int64_t length) {
    return extent == Block::whole ? length : lesser((index + 1) * extent, length);
  };
  const int bits = size_bits(codes.element);
  const bool has_words = codes.col_stride == 1 && (bits == 4 || bits == 8) &&
                         reinterpret_cast<std::uintptr_t>(codes.data) % 4 == 0;
  const int word_bits = bits == 4 ? 3 : 2;  // A word holds two to this power of elements.
  const std::int64_t end_row = end_of(block.row, extents.rows, codes.rows);
  const std::int64_t end_col = end_of(block.col, extents.depth, codes.cols);
  for (Position at{block.batch, block.row * extents.rows, 0}; at.row < end_row; ++at.row) {
    for (at.col = block.col * extents.depth; at.col < end_col;) {
      const std::int64_t offset = offset_of(codes, at);
      if (has_words && (offset & ((1 << word_bits) - 1)) == 0 &&
          at.col + (1 << word_bits) <= end_col &&
          load_global<std::uint32_t>(codes.data, offset >> word_bits) == 0) {
        at.col += 1 << word_bits;
      } else if (load_packed(codes, at) == 0) {
        ++at.col;
      } else {
        return false;
      }
    }
  }
  return true;
}

/// The span of the scales that matter. A NaN gives the same result under any shift, and so does a
/// block of zeros, unless the kernel gets its huge scale as it is.
template <class Team>
POLYGEMM_HD Binades span_of_numbers(const ConstMatrix& codes, const BlockScales& scales,
                                    Position first, std::int64_t count, bool is_shifted) {
  Binades span{boundless_exponent, -boundless_exponent};
  Position block = first;
  for (block.col = Team::member(); block.col < count; block.col += Team::size) {
    const double scale = fabs(scale_value(scales, scale_code(scales, offset_of(scales, block))));
    if (!(scale > 0)) continue;
    const int least = detail::exponent_of(scale);
    const int most = least + (scale > detail::power_of_two(least) ? 1 : 0);
    if (!is_shifted || most == boundless_exponent) span.most = greater(span.most, most);
    if ((least >= span.least && most <= span.most) || holds_only_zeros(codes, scales.block, block))
      continue;
    span = {lesser(span.least, least), greater(span.most, most)};
  }
  return {-Team::largest(-span.least), Team::largest(span.most)};
}

/// Stores the shift of one of an operand's rows, counted through all its matrices.
POLYGEMM_HD void record(const RowShifts& shifts, std::int64_t row, const Shift& shift) {
  if (shifts.scales == nullptr) return;
  store_global(shifts.scales, row, static_cast<float>(detail::power_of_two(shift.bits)));
  store_global(shifts.excesses, row, shift.excess);
  // Reading first keeps thousands of stores from queueing at one address.
  const ShiftReport& to = shifts.report;
  if (shift.bits != 0 && load_contended(to.shifted) != to.alarm)
    store_agreed(to.shifted, 0, to.alarm);
}

POLYGEMM_HD int recorded_shift(const RowShifts& shifts, std::int64_t row) {
  return shifts.scales == nullptr ? 0 : detail::exponent_of(load_global<float>(shifts.scales, row));
}

/// An item of a `ShiftRowsStep` is a row of the scales' copy, or else of the scales themselves.
POLYGEMM_HD std::int64_t scale_rows_of(const ShiftRowsStep::Side& side) {
  if (!side.shifts.is_used()) return 0;
  return side.copy.to.data != nullptr ? side.copy.to.rows
                                      : blocks_along(side.codes.rows, side.blocks.block.rows);
}

POLYGEMM_HD std::int64_t items_of(const ShiftRowsStep::Side& side) {
  return side.codes.batch * scale_rows_of(side);
}
POLYGEMM_HD std::int64_t items_of(const ShiftRowsStep& step) {
  return items_of(step.sides[0]) + items_of(step.sides[1]);
}

template <class Team>
POLYGEMM_HD void shift_item(const ShiftRowsStep& step, std::int64_t item) {
  const bool is_first = item < items_of(step.sides[0]);
  const ShiftRowsStep::Side& side = step.sides[is_first ? 0 : 1];
  if (!is_first) item -= items_of(step.sides[0]);
  const ConstMatrix& codes = side.codes;
  const bool copies = side.copy.to.data != nullptr;
  const std::int32_t height = (copies ? side.copy.block : side.blocks.block).rows;
  const Position at{item / scale_rows_of(side), item % scale_rows_of(side), 0};
  const std::int64_t first_row = at.row * height;
  Shift shift;
  if (first_row < codes.rows) {
    const Position first = block_at(side.blocks, {at.batch, first_row, 0});
    const std::int64_t count = blocks_along(codes.cols, side.blocks.block.depth);
    shift = shift_for(side.shifts, span_of_scales<Team>(side.blocks, first, count));
    if (!is_ordinary(shift)) {
      shift = shift_for(side.shifts, span_of_numbers<Team>(codes, side.blocks, first, count,
                                                           side.shifts.scales != nullptr));
    }
    const std::int64_t end_row =
        height == Block::whole ? codes.rows : lesser(first_row + height, codes.rows);
    for (std::int64_t row = first_row + Team::member(); row < end_row; row += Team::size)
      record(side.shifts, at.batch * codes.rows + row, shift);
    if (Team::member() == 0) report(side.shifts, shift.excess);
  }
  if (!copies) return;
  // Only a block of zeros, or one of an unfit row, can pass the ceiling.
  const Rescaling rescaling{detail::power_of_two(-shift.bits),
                            detail::power_of_two(side.shifts.rule.exact.most)};
  copy_row_of_scales(side.copy, {at.batch, at.row, Team::member()}, Team::size, rescaling);
}

struct ShiftRows {
  ShiftRowsStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return items_of(step); }
  POLYGEMM_HD void run(std::int64_t index) const { shift_item<LoneThread>(step, index); }
};

}  // namespace polygemm::core
