// The sweeps of a `RangeCheckStep`. Item i checks part i of both operands.
#pragma once

#include <cstdint>

#include "core/base/layout.hpp"
#include "core/steps/portable/source.hpp"
#include "core/steps/range_check_steps.hpp"
#include "core/steps/sweeps/excess.hpp"

namespace polygemm::core {

/// A part of a check is a run of this many elements that are adjacent in memory.
inline constexpr int checked_run = 16;

/// The values, transposed if need be so that those runs lie along the rows.
POLYGEMM_HD ConstMatrix lines_of(const ConstMatrix& values) {
  return runs_down_columns(values) ? transposed(values) : values;
}

/// Only the extents of the result mean anything.
POLYGEMM_HD ConstMatrix runs_of(const ConstMatrix& values) {
  ConstMatrix runs = lines_of(values);
  runs.cols = ceil_div(runs.cols, checked_run);
  return runs;
}

POLYGEMM_HD std::int64_t parts_of(const ElementCheck& check) {
  return count_of(runs_of(check.source.values));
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
  const ConstMatrix lines = lines_of(check.source.values);
  Position at = position_in(runs_of(check.source.values), part);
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

POLYGEMM_HD std::int64_t parts_of(const PartnerCheck& check) {
  return count_of(runs_of(check.values));
}

POLYGEMM_HD bool fails(const PartnerCheck& check, std::int64_t part) {
  const Excess excess =
      excess_in(load_global<std::uint64_t>(check.report.excess, 0), check.report.alarm);
  const int below = greater(excess.below_in_a, excess.below_in_b);
  // These are exponent fields of FP32. No finite number has the field 0xff.
  const int least = 127 + narrow_numbers.least - spare_for_wide_numbers + below;
  const int beyond = 127 + narrow_numbers.most + spare_for_wide_numbers - excess.above;
  const ConstMatrix lines = lines_of(check.values);
  Position at = position_in(runs_of(check.values), part);
  at.col *= checked_run;
  const auto length = static_cast<int>(lesser(lines.cols - at.col, checked_run));
  const std::int64_t offset = offset_of(lines, at);
  bool found = false;
  for (int i = 0; i < checked_run; ++i) {
    const std::int64_t own = offset + lesser(i, length - 1) * lines.col_stride;
    const std::uint32_t magnitude = lines.element == Element::bf16
                                        ? std::uint32_t{load_global<std::uint16_t>(lines.data, own)}
                                              << 17
                                        : load_global<std::uint32_t>(lines.data, own) << 1;
    const auto field = static_cast<int>(magnitude >> 24);
    // A subnormal number counts as the least of them.
    found |=
        magnitude != 0 && field != 0xff && ((field == 0 ? -22 : field) < least || field >= beyond);
  }
  return found;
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
