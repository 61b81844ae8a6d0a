// Which block scales FP32 sums can carry.
//
// Block scales are applied before the terms are added. If the epilogue leaves a sum about as large
// as it is, the sum leaves FP32's range only where the result does. But an epilogue that widens or
// rescales could have brought it back. Such a call keeps its scales within a window in which no sum
// can leave that range, and multiplies in double if one lies outside.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/guard_steps.hpp"
#include "polygemm/detail/codec.hpp"

namespace polygemm::core {

/// The other encodings span too few binades to matter.
inline bool spans_f32(ScaleEncoding encoding) {
  return encoding == ScaleEncoding::f32 || encoding == ScaleEncoding::e8m0;
}

inline bool is_near_one(double alpha) {
  constexpr double reach = 256;
  return std::abs(alpha) >= 1 / reach && std::abs(alpha) <= reach;
}

/// Whether an epilogue can make a result of a sum that FP32 does not hold. `has_outer_scales` is
/// for scales per tensor or per row, on either side.
inline bool reaches_beyond_f32(double alpha, bool has_outer_scales, Element output) {
  return output == Element::f64 || has_outer_scales || !is_near_one(alpha);
}

/// Keeps every term from 2^-126 to 2^104, which leaves room to add 2^23 of them. If the other
/// operand has scales that span FP32 too, the two share that range. Otherwise its numbers are taken
/// to lie from 2^-40 to 2^33, as those of every narrow element do under every narrow scale.
inline ScaleWindow window_for_sums(Element element, bool is_shared) {
  // A wider element counts as f16, since the range of its own products is no matter of scales.
  if (size_bytes(element) > 1) element = Element::f16;
  const double least = is_integer(element) ? 1 : detail::decode(element, 1);
  const double most = std::max(detail::largest_value(element), -detail::lowest_value(element));
  return {(is_shared ? 0x1p-63 : 0x1p-86) / least, (is_shared ? 0x1p52 : 0x1p71) / most};
}

/// In this window, the product of two scales is a normal FP32 number.
inline constexpr ScaleWindow window_for_products{0x1p-63, 0x1p63};

}  // namespace polygemm::core
