// The scales that are stored as one byte.
#pragma once

#include <cstdint>

#include "polygemm/detail/codec.hpp"
#include "polygemm/format.hpp"

namespace polygemm::detail {

inline constexpr int e8m0_bias = 127;
inline constexpr int e8m0_nan = 0xff;

/// Of `ue4m3` or `ue5m3`. The second is read as nine bits whose sign is always clear.
POLYGEMM_HD constexpr ElementTraits scale_traits(ScaleEncoding encoding) {
  if (encoding == ScaleEncoding::ue4m3) return traits(Element::e4m3);
  return {"ue5m3", Encoding::top_code_nan, 9, 5, 3, 15};
}

POLYGEMM_HD double decode_scale(ScaleEncoding encoding, std::uint32_t code) {
  if (encoding == ScaleEncoding::f32) return bit_cast<float>(code);
  if (encoding != ScaleEncoding::e8m0) return SmallFloat(scale_traits(encoding)).decode(code);
  return code == e8m0_nan ? quiet_nan() : power_of_two(static_cast<int>(code) - e8m0_bias);
}

/// Rounds a magnitude upward, or else downward to `e8m0` and to nearest otherwise. Saturates.
POLYGEMM_HD std::uint32_t encode_scale(ScaleEncoding encoding, double value, bool upward) {
  if (encoding == ScaleEncoding::f32) return bit_cast<std::uint32_t>(static_cast<float>(value));
  if (encoding == ScaleEncoding::e8m0) {
    if (value != value) return e8m0_nan;
    const int below = exponent_of(value);
    const int code = below + e8m0_bias + (upward && value > power_of_two(below) ? 1 : 0);
    return code < 0 ? 0 : code < e8m0_nan ? code : e8m0_nan - 1;
  }
  const SmallFloat layout(scale_traits(encoding));
  const std::uint32_t nearest = layout.encode(value, true);
  return nearest + (upward && layout.decode(nearest) < fmin(value, layout.largest()) ? 1 : 0);
}

}  // namespace polygemm::detail
