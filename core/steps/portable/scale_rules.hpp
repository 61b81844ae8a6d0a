// How a block's scale follows from its largest magnitude. `Real` is double in general, and float
// for sources that a float holds exactly. Both give the same results.
#pragma once

#include <cstdint>

#include "core/steps/conversion_steps.hpp"
#include "core/steps/portable/source.hpp"

namespace polygemm::core {

inline constexpr float largest_f32 = 0x1.fffffep127F;
inline constexpr std::uint32_t infinite_f32_bits = 0x7f800000;
inline constexpr std::uint32_t nan_f32_bits = 0x7fc00000;

POLYGEMM_HD bool is_nan(float value) { return value != value; }
POLYGEMM_HD bool is_nan(double value) { return value != value; }
POLYGEMM_HD bool is_finite(float value) { return fabsf(value) <= largest_f32; }
POLYGEMM_HD bool is_finite(double value) { return fabs(value) <= 0x1.fffffffffffffp1023; }

/// Whether a NaN or an infinity turns the scale of its block into NaN. That happens only if the
/// element has no code for NaN, and the scale covers a single row. Every other scale is found from
/// the finite numbers alone.
POLYGEMM_HD bool scale_turns_nan(Element element, bool serves_one_row) {
  return serves_one_row && !detail::has_nan(element);
}

/// Rounds to FP32, except that a finite magnitude stays finite and every NaN gets the same bits.
template <class Real>
POLYGEMM_HD float as_f32_magnitude(Real magnitude) {
  if (is_nan(magnitude)) return detail::bit_cast<float>(nan_f32_bits);
  const auto narrow = static_cast<float>(magnitude);
  return sizeof(Real) > sizeof(float) && is_finite(magnitude) ? fminf(narrow, largest_f32) : narrow;
}

/// Lowers a scale by an ulp or two if its rounding would make `reach` times the scale overflow
/// FP32.
POLYGEMM_HD float lowered_to_fit(float scale, float reach) {
  while (fmaf(scale, reach, -largest_f32) > 0)
    scale = detail::bit_cast<float>(detail::bit_cast<std::uint32_t>(scale) - 1);
  return scale;
}

/// Elements with FP32's exponent range are scaled to near one, because their products would
/// otherwise overflow the accumulators.
POLYGEMM_HD ScaleChoice choice_for(Element element, ScaleRule rule = ScaleRule::floor,
                                   int exponent_offset = 0) {
  const detail::ElementTraits t = detail::traits(element);
  if (t.storage_bits > 8) return {rule, true, t.exponent_bits >= 8 ? 0 : t.bias - 1};
  const double largest = detail::largest_value(element) * detail::power_of_two(exponent_offset);
  return {rule, false, detail::exponent_of(largest), static_cast<float>(largest)};
}

/// The FP32 scale for a block. It never decreases as a nonzero `largest` grows, so partial results
/// can be merged by an integer maximum. It is NaN if `largest` is not finite, and otherwise
/// saturates.
template <class Real>
POLYGEMM_HD float f32_scale(const ScaleChoice& choice, Real largest) {
  if (largest == 0) return 1;
  if (!is_finite(largest)) return detail::bit_cast<float>(nan_f32_bits);
  if (choice.in_powers_of_two) {
    const int exponent = detail::exponent_of(largest) - choice.top_exponent;
    return static_cast<float>(detail::power_of_two(lesser(greater(exponent, -126), 127)));
  }
  const float scale = fmaxf(as_f32_magnitude(largest / choice.largest), 0x1p-126F);
  return largest <= largest_f32 ? lowered_to_fit(scale, choice.largest) : scale;
}

/// Subnormals may all give the least exponent, since every scale so small is raised anyway.
POLYGEMM_HD int binade_of(float magnitude) {
  return static_cast<int>(detail::bit_cast<std::uint32_t>(magnitude) >> 23) - 127;
}
POLYGEMM_HD int binade_of(double magnitude) { return detail::exponent_of(magnitude); }

template <class Real>
POLYGEMM_HD std::uint32_t e8m0_scale(const ScaleChoice& choice, Real largest) {
  int code = binade_of(largest) - choice.top_exponent + detail::e8m0_bias;
  if (choice.rule == ScaleRule::up && !choice.in_powers_of_two) {
    const auto bits = detail::bit_cast<std::uint32_t>(static_cast<float>(largest / choice.largest));
    constexpr std::uint32_t least_scale_bits = 0x400000;
    code = bits <= least_scale_bits ? 0 : static_cast<int>((bits + 0x7fffff) >> 23);
  }
  return is_finite(largest) ? lesser(greater(code, 0), detail::e8m0_nan - 1) : detail::e8m0_nan;
}

/// Transformer Engine's recipe for NVFP4, in its FP32 arithmetic, for any scales that have a
/// fraction. With one level of scales, the gain is one.
class FractionalScales {
 public:
  FractionalScales() = default;
  POLYGEMM_HD FractionalScales(float largest_scale, float largest_element, float tensor_largest) {
    const float reach = largest_scale * largest_element;
    const bool is_usable = tensor_largest > 0 && tensor_largest <= largest_f32;
    const float gain = is_usable ? fminf(reach / tensor_largest, largest_f32) : 1;
    tensor_scale_ = lowered_to_fit(1 / gain, reach);
    to_scale_ = gain * (1 / largest_element);
  }

  [[nodiscard]] POLYGEMM_HD float tensor_scale() const { return tensor_scale_; }

  /// NaN unless `largest` is finite.
  template <class Real>
  [[nodiscard]] POLYGEMM_HD float ideal_scale(Real largest) const {
    return is_finite(largest) ? as_f32_magnitude(largest) * to_scale_
                              : detail::bit_cast<float>(nan_f32_bits);
  }

  /// What the elements under a rounded scale are multiplied by.
  [[nodiscard]] POLYGEMM_HD float factor_for(float scale) const {
    return factor_for(scale, tensor_scale_);
  }
  static POLYGEMM_HD float factor_for(float scale, float tensor_scale) {
    const float factor = 1 / (scale * tensor_scale);
    return factor > largest_f32 ? largest_f32 : factor;
  }

 private:
  float tensor_scale_ = 1;
  float to_scale_ = 1;
};

/// A magnitude below this cannot overflow FP32 through any rounding.
inline constexpr float near_f32_end = 0x1p126F;

/// Adjusts `quotient`, which is `given` over `scale`, before it is rounded to `element`, so that a
/// finite value stays finite. If FP32 holds `given`, the quotient is clamped to the last code that
/// FP32 still holds after scaling. A quotient that has overflowed becomes a finite number, which
/// can saturate.
POLYGEMM_HD double kept_finite(Element element, double given, double scale, double quotient) {
  const double magnitude = fabs(given);
  if (magnitude < near_f32_end || !(magnitude <= largest_f32)) {
    const bool has_overflowed = is_finite(given) && fabs(quotient) == detail::infinity();
    return has_overflowed ? copysign(0x1p1023, quotient) : quotient;
  }
  // No scale exceeds FP32's largest, so this is at least one, and normal in every element.
  const double end = largest_f32 / scale;
  const int dropped_bits = 52 - detail::traits(element).fraction_bits;
  const double last = is_integer(element)
                          ? floor(end)
                          : detail::bit_cast<double>(detail::bit_cast<std::uint64_t>(end) >>
                                                     dropped_bits << dropped_bits);
  return fabs(quotient) > last ? copysign(last, quotient) : quotient;
}

POLYGEMM_HD bool has_fraction(ScaleEncoding encoding) {
  return encoding == ScaleEncoding::ue4m3 || encoding == ScaleEncoding::ue5m3;
}

POLYGEMM_HD float largest_scale(ScaleEncoding encoding) {
  return static_cast<float>(detail::SmallFloat(detail::scale_traits(encoding)).largest());
}

POLYGEMM_HD float tensor_largest_of(const QuantizeStep& step, std::int64_t batch) {
  return step.tensor_largest.data != nullptr ? scale_of(step.tensor_largest, batch, 0) : 0;
}

POLYGEMM_HD FractionalScales fractional_scales(const QuantizeStep& step, std::int64_t batch) {
  return {largest_scale(step.scales.encoding), step.choice.largest, tensor_largest_of(step, batch)};
}

}  // namespace polygemm::core
