// How a block gets its scale. `Real` is double in general and float for sources that it holds, with
// the same results.
#pragma once

#include <cstdint>

#include "backends/common/source.hpp"

namespace polygemm::common {

inline constexpr float largest_f32 = 0x1.fffffep127F;
inline constexpr std::uint32_t infinite_f32_bits = 0x7f800000;
inline constexpr std::uint32_t nan_f32_bits = 0x7fc00000;

POLYGEMM_HD bool is_nan(float value) { return value != value; }
POLYGEMM_HD bool is_nan(double value) { return value != value; }
POLYGEMM_HD bool is_finite(float value) { return fabsf(value) <= largest_f32; }
POLYGEMM_HD bool is_finite(double value) { return fabs(value) <= 0x1.fffffffffffffp1023; }

/// Elements with FP32's range are brought near one, because their products would otherwise overflow
/// the sums.
POLYGEMM_HD core::ScaleChoice choice_for(Element element, ScaleRule rule = ScaleRule::floor,
                                         int exponent_offset = 0) {
  const detail::ElementTraits t = detail::traits(element);
  if (t.storage_bits > 8) return {rule, true, t.exponent_bits >= 8 ? 0 : t.bias - 1};
  const double largest = detail::largest_value(element) * detail::power_of_two(exponent_offset);
  return {rule, false, detail::exponent_of(largest), static_cast<float>(largest)};
}

/// A larger magnitude, other than zero, never gives a scale with lower bits.
template <class Real>
POLYGEMM_HD float f32_scale(const core::ScaleChoice& choice, Real largest) {
  if (largest == 0) return 1;
  const Real scale = choice.in_powers_of_two
                         ? static_cast<Real>(detail::power_of_two(detail::exponent_of(largest)) *
                                             detail::power_of_two(-choice.top_exponent))
                         : largest / choice.largest;
  // No scale fits an infinity, and integer codes cannot hold a NaN: let the scale carry the news.
  if (!(scale <= largest_f32)) return detail::bit_cast<float>(nan_f32_bits);
  return fmaxf(static_cast<float>(scale), 0x1p-126F);
}

/// Subnormals may all give the least exponent, since every scale so small is raised anyway.
POLYGEMM_HD int binade_of(float magnitude) {
  return static_cast<int>(detail::bit_cast<std::uint32_t>(magnitude) >> 23) - 127;
}
POLYGEMM_HD int binade_of(double magnitude) { return detail::exponent_of(magnitude); }

template <class Real>
POLYGEMM_HD std::uint32_t e8m0_scale(const core::ScaleChoice& choice, Real largest) {
  int code = binade_of(largest) - choice.top_exponent + detail::e8m0_bias;
  if (choice.rule == ScaleRule::up && !choice.in_powers_of_two) {
    const auto bits = detail::bit_cast<std::uint32_t>(static_cast<float>(largest / choice.largest));
    constexpr std::uint32_t least_scale_bits = 0x400000;
    code = bits <= least_scale_bits ? 0 : static_cast<int>((bits + 0x7fffff) >> 23);
  }
  return is_finite(largest) ? lesser(greater(code, 0), detail::e8m0_nan) : detail::e8m0_nan;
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
    tensor_scale_ = 1 / gain;
    to_scale_ = gain * (1 / largest_element);
  }

  [[nodiscard]] POLYGEMM_HD float tensor_scale() const { return tensor_scale_; }

  /// NaN unless `largest` is finite.
  [[nodiscard]] POLYGEMM_HD float ideal_scale(float largest) const {
    return largest <= largest_f32 ? largest * to_scale_ : detail::bit_cast<float>(nan_f32_bits);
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

POLYGEMM_HD bool has_fraction(ScaleEncoding encoding) {
  return encoding == ScaleEncoding::ue4m3 || encoding == ScaleEncoding::ue5m3;
}

POLYGEMM_HD float largest_scale(ScaleEncoding encoding) {
  return static_cast<float>(detail::SmallFloat(detail::scale_traits(encoding)).largest());
}

POLYGEMM_HD float tensor_largest_of(const core::QuantizeStep& step, std::int64_t batch) {
  return step.tensor_largest.data != nullptr ? scale_of(step.tensor_largest, batch, 0) : 0;
}

POLYGEMM_HD FractionalScales fractional_scales(const core::QuantizeStep& step, std::int64_t batch) {
  return {largest_scale(step.scales.encoding), step.choice.largest, tensor_largest_of(step, batch)};
}

}  // namespace polygemm::common
