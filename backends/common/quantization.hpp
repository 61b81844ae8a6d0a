// The quantiser, written once so that every backend produces the same scales and codes.
#pragma once

#include <cstdint>

#include "backends/common/access.hpp"

namespace polygemm::common {

POLYGEMM_HD double value_of(const core::Panel& panel, Position at) {
  return load(panel.values, at) * scale_of(panel.scales, at.batch, at.row);
}

/// Orders magnitudes as unsigned integers, with NaN on top, so that a maximum never loses one.
POLYGEMM_HD std::uint64_t magnitude_key(double value) {
  return detail::bit_cast<std::uint64_t>(value) & ~(std::uint64_t{1} << 63);
}

/// The scale for a block whose largest `magnitude_key` is `key`, which must not be zero: a block of
/// zeros gets the scale one. A larger key never gives a scale with lower bits.
POLYGEMM_HD float choose_scale(std::uint64_t key, Element element) {
  constexpr double least_normal_f32 = 0x1p-126;
  const auto largest = detail::bit_cast<double>(key);
  const ElementTraits t = traits(element);
  double scale = largest / detail::largest_value(element);
  if (t.storage_bits > 8) {
    // Powers of two add no rounding. Elements with FP32's range are brought near one, because
    // their products would otherwise overflow the sums.
    const int top_exponent = t.exponent_bits >= 8 ? 0 : t.bias - 1;
    scale =
        detail::power_of_two(detail::exponent_of(largest)) * detail::power_of_two(-top_exponent);
  }
  // No scale fits an infinity, and integer codes cannot hold a NaN: let the scale carry the news.
  if (!(scale <= detail::largest_value(Element::f32))) return detail::bit_cast<float>(0x7fc00000U);
  return static_cast<float>(fmax(scale, least_normal_f32));
}

/// The code that a pack step stores at `at`.
POLYGEMM_HD std::uint64_t packed_code(const core::PackStep& step, Position at) {
  double value = value_of(step.source, at);
  if (step.divisors.data != nullptr) value /= scale_of(step.divisors, at.batch, at.row);
  const std::uint64_t rounded = detail::encode(step.rounding, value);
  if (step.rounding == step.destination.element) return rounded;
  return detail::encode(step.destination.element, detail::decode(step.rounding, rounded), false);
}

/// Whether the step only moves codes.
POLYGEMM_HD bool is_copy(const core::PackStep& step) {
  const Element element = step.source.values.element;
  return step.source.scales.data == nullptr && step.divisors.data == nullptr &&
         step.rounding == element && step.destination.element == element;
}

}  // namespace polygemm::common
