// Divides a run of values by their scale, so that rounding the FP32 results to a narrow element
// gives what rounding the true quotients would.
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/narrow_codes.hpp"

namespace polygemm::common {

/// A value is divided by its scale as (value * gain) * factor, where the gain is a power of two.
struct Division {
  float gain = 1;
  float factor = 1;
  /// The number whose rounded reciprocal is `factor`, or zero if multiplying by `factor` needs no
  /// correction.
  float divisor = 0;

  static POLYGEMM_DEVICE Division by(float scale) {
    const std::uint32_t binade =
        lesser(detail::bit_cast<std::uint32_t>(scale) & infinite_f32_bits, 253U << 23);
    const auto gain = detail::bit_cast<float>((254U << 23) - binade);
    return {gain, 1 / (scale * gain), scale * gain};
  }

  /// A rounded quotient may land on a tie of the narrow element that the true one misses. So it is
  /// rounded to 12 bits, which holds every tie, and then nudged toward the true quotient.
  [[nodiscard]] POLYGEMM_DEVICE float quotient(float dividend) const {
    const float estimate = dividend * factor;
    const float near = fmaf(estimate, -0x1p12F, fmaf(estimate, 0x1p12F, estimate));
    const float side = clamped_to_unit(fmaf(fmaf(-near, divisor, dividend), 0x1p80F, 0.5F));
    return copysignf(fmaf(fmaf(side, 0x1p-15F, -0x1p-16F), fabsf(near), near), dividend);
  }

  /// FP32's largest number over the scale. It lies between the same two elements as the true
  /// quotient, unless both are beyond every element.
  [[nodiscard]] POLYGEMM_DEVICE float end_of_f32() const {
    const float dividend = fminf(largest_f32 * gain, beyond_every_element);
    return divisor == 0 ? dividend * factor : quotient(dividend);
  }

  /// `largest` has the FP32 bits of a magnitude that none of the values exceeds.
  POLYGEMM_DEVICE void apply(RunValues& values, std::uint32_t largest) const {
    POLYGEMM_UNROLL
    for (float& value : values) value *= gain;
    if (divisor == 0) {
      if (factor == 1) return;
      POLYGEMM_UNROLL
      for (float& value : values) value *= factor;
      return;
    }
    if (!(detail::bit_cast<float>(largest) * gain < beyond_every_element)) {
      POLYGEMM_UNROLL
      for (float& value : values)
        value = fminf(fmaxf(value, -beyond_every_element), beyond_every_element);
    }
    POLYGEMM_UNROLL
    for (float& value : values) value = quotient(value);
  }

  /// The same for one FP64 value. Under ue4m3 or ue5m3 scales, a value that FP32 holds has its
  /// product rounded to FP32.
  [[nodiscard]] POLYGEMM_DEVICE float apply(double value, bool has_fraction) const {
    const double exact = divisor == 0 ? value * gain * factor : value * gain / divisor;
    const auto nearest = static_cast<float>(exact);
    if (nearest == exact || (has_fraction && static_cast<float>(value) == value)) return nearest;
    // Round to odd, because an odd FP32 number is never a tie of a narrower element.
    const auto bits = detail::bit_cast<std::uint32_t>(nearest);
    return detail::bit_cast<float>(
        (fabs(static_cast<double>(nearest)) > fabs(exact) ? bits - 1 : bits) | 1);
  }

 private:
  static constexpr float beyond_every_element = 0x1p20F;

  static POLYGEMM_DEVICE float clamped_to_unit(float value) {
#ifdef __CUDA_ARCH__
    return __saturatef(value);
#else
    return fminf(fmaxf(value, 0), 1);
#endif
  }
};

}  // namespace polygemm::common
