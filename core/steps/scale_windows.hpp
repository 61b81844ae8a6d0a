// The range of block scales that FP32 accumulators can carry.
//
// Block scales are applied before the terms are added, so a term or a sum can leave FP32's range
// although the result does not. That can happen in two ways. Huge terms, made by two large scales,
// may cancel. Or an epilogue that widens or rescales may bring a sum that was too large or too
// small back into range. The windows here rule both out. The CPU multiplies in double if a scale is
// outside its window, and a GPU first shifts each row into it, as row_shift_steps.hpp explains.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "polygemm/detail/codec.hpp"
#include "polygemm/format.hpp"

namespace polygemm::core {

/// The magnitudes that a block scale may have.
struct ScaleWindow {
  double least = 0;
  double most = 0;
};

/// Whether scales in this encoding span enough binades to take a sum out of FP32's range.
inline bool spans_f32(ScaleEncoding encoding) {
  return encoding == ScaleEncoding::f32 || encoding == ScaleEncoding::e8m0;
}

inline bool is_near_one(double alpha) {
  constexpr double reach = 256;
  return std::abs(alpha) >= 1 / reach && std::abs(alpha) <= reach;
}

/// Whether the epilogue could turn a sum outside FP32's range into a representable result.
/// `has_outer_scales` means that either operand has scales per tensor or per row.
inline bool reaches_beyond_f32(bool is_alpha_near_one, bool has_outer_scales, Element output) {
  return output == Element::f64 || has_outer_scales || !is_alpha_near_one;
}

/// The window for an operand whose block scales span FP32, if it needs one. `is_shared` says that
/// the other operand's do too, and `is_rescaled` that the epilogue `reaches_beyond_f32`.
///
/// It keeps every term below 2^104, which leaves room to add 2^23 of them, and above 2^-126 if the
/// sums are rescaled. Two operands share that range. Otherwise the other's numbers are taken to lie
/// from 2^-40 to 2^33, as those of every narrow element do under every narrow scale.
inline std::optional<ScaleWindow> window_for_sums(Element element, bool is_shared,
                                                  bool is_rescaled) {
  if (!is_shared && !is_rescaled) return {};
  // A wider element counts as f16 here, since any overflow of its own products is not the scales'
  // doing.
  if (size_bytes(element) > 1) element = Element::f16;
  const double least = is_integer(element) ? 1 : detail::decode(element, 1);
  const double most = std::max(detail::largest_value(element), -detail::lowest_value(element));
  return ScaleWindow{is_rescaled ? (is_shared ? 0x1p-63 : 0x1p-86) / least : 0,
                     (is_shared ? 0x1p52 : 0x1p71) / most};
}

/// In this window, the product of two scales is a normal FP32 number.
inline constexpr ScaleWindow window_for_products{0x1p-63, 0x1p63};

}  // namespace polygemm::core
