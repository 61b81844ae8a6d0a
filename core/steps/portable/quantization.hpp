// The arithmetic of finding scales per tensor or row, and of packing. It is written once so that
// every backend gives the same bits.
#pragma once

#include <cstdint>

#include "core/steps/portable/scale_rules.hpp"

namespace polygemm::core {

POLYGEMM_HD double value_of(const ScaledMatrix& matrix, Position at) {
  return load_packed(matrix.values, at) * scale_of(matrix.scales, at.batch, at.row);
}

/// Orders magnitudes as unsigned integers, with NaN above infinity, so a maximum never loses a NaN.
POLYGEMM_HD std::uint64_t magnitude_key(double value) {
  return detail::bit_cast<std::uint64_t>(value) & ~(std::uint64_t{1} << 63);
}

/// Every finite number has a lower key.
inline constexpr std::uint64_t infinite_key = std::uint64_t{0x7ff} << 52;

/// Like `magnitude_key`, but zero for a NaN or an infinity.
POLYGEMM_HD std::uint64_t finite_key(double value) {
  const std::uint64_t key = magnitude_key(value);
  return key < infinite_key ? key : 0;
}

/// Whether the step's search for largest magnitudes takes in NaN and infinity, or passes over them.
POLYGEMM_HD bool counts_non_finite(const ScaleStep& step) {
  using Goal = ScaleStep::Goal;
  if (step.goal != Goal::scales) return step.goal != Goal::largest_finite;
  return scale_turns_nan(step.element, step.scales.rows == step.source.matrix.values.rows);
}
POLYGEMM_HD bool counts_non_finite(const QuantizeStep& step) {
  return step.found_scales != nullptr &&
         scale_turns_nan(step.codes.element, step.scales.block.rows == 1);
}

/// The FP32 bits to which the step raises an entry of `scales`, given the `magnitude_key` of the
/// largest number that it covers. The key must not be zero.
POLYGEMM_HD std::uint32_t raised_bits(const ScaleStep& step, std::uint64_t key) {
  const auto largest = detail::bit_cast<double>(key);
  return detail::bit_cast<std::uint32_t>(step.goal == ScaleStep::Goal::scales
                                             ? f32_scale(choice_for(step.element), largest)
                                             : as_f32_magnitude(largest));
}

/// Marks the source's row at `at`, if `key` is that of a NaN or an infinity in it. A source of one
/// matrix serves the whole batch.
POLYGEMM_HD void mark_if_not_finite(const ScaleStep& step, Position at, std::uint64_t key) {
  if (key < infinite_key) return;
  const Matrix& marked = step.scales;
  const int bytes = size_bytes(marked.element);
  const std::int64_t end = step.source.matrix.values.batch == 1 ? marked.batch : at.batch + 1;
  for (at.row = block_of(at.row, step.rows_per_mark); at.batch < end; ++at.batch) {
    for (at.col = 0; at.col < marked.cols; ++at.col)
      store_code(marked.data, bytes, offset_of(marked, at), step.mark);
  }
}

/// An axis of the scales that has one entry serves the whole source.
POLYGEMM_HD std::uint32_t* scale_bits_at(const Matrix& scales, Position at) {
  const Position block{scales.batch == 1 ? 0 : at.batch, scales.rows == 1 ? 0 : at.row, 0};
  return static_cast<std::uint32_t*>(scales.data) + offset_of(scales, block);
}

/// One of the four bf16 parts of a tf32. They are high, high, low, low for the first operand and
/// high, low, high, low for the second. An infinity appears only in the first part, because in the
/// others it could meet a low part of zero and give NaN.
POLYGEMM_HD std::uint64_t bf16_part(std::uint32_t tf32_code, Recoding side, int part) {
  const auto whole = detail::bit_cast<float>(tf32_code);
  const auto high = detail::bit_cast<float>(tf32_code & 0xffff0000U);
  if (part == 0) return tf32_code >> 16;
  if (!(fabsf(whole) <= 0x1.fffffep127F)) return 0;
  const bool is_high = part == (side == Recoding::first_in_parts ? 1 : 2);
  return detail::bit_cast<std::uint32_t>(is_high ? high : whole - high) >> 16;
}

/// The code that a pack step stores at `at`.
POLYGEMM_HD std::uint64_t packed_code(const PackStep& step, Position at) {
  const bool in_parts = is_in_parts(step.recoding);
  const auto part = static_cast<int>(at.col % tf32_parts);
  if (in_parts) at.col /= tf32_parts;
  double value = value_of(step.source, at);
  if (step.divisors.data != nullptr) {
    const double scale = scale_of(step.divisors, at.batch, at.row);
    value = kept_finite(step.rounding, value, scale, value / scale);
  }
  std::uint64_t code = detail::encode(step.rounding, value);
  const Element stored = in_parts ? Element::tf32 : step.destination.element;
  if (step.rounding != stored) {
    const double gain = step.recoding == Recoding::halved ? 0.5 : 1;
    code = detail::encode(stored, gain * detail::decode(step.rounding, code), false);
  }
  return in_parts ? bf16_part(static_cast<std::uint32_t>(code), step.recoding, part) : code;
}

/// Whether the step only moves codes.
POLYGEMM_HD bool is_copy(const PackStep& step) {
  const Element element = step.source.values.element;
  return step.source.scales.data == nullptr && step.divisors.data == nullptr &&
         step.rounding == element && step.destination.element == element &&
         step.recoding == Recoding::none && size_bytes(element) > 0;
}

}  // namespace polygemm::core
