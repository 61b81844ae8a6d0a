// Conversions between real elements and double, which holds all of them exactly. Going through
// double means that every conversion rounds once, to nearest with ties to even.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "polygemm/element.hpp"

namespace polygemm::detail {

template <class To, class From>
POLYGEMM_HD To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
#ifdef __CUDACC__
  memcpy(&to, &from, sizeof(To));
#else
  __builtin_memcpy(&to, &from, sizeof(To));  // HIP has no plain one until its runtime is included.
#endif
  return to;
}

/// `exponent` must be one that `exponent_of` gives: -1023 yields zero, and 1024 infinity.
POLYGEMM_HD double power_of_two(int exponent) {
  return bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// The floor of log2 |value| for normal doubles.
POLYGEMM_HD int exponent_of(double value) {
  return static_cast<int>((bit_cast<std::uint64_t>(value) >> 52) & 0x7ff) - 1023;
}

POLYGEMM_HD double quiet_nan() { return bit_cast<double>(std::uint64_t{0x7ff8} << 48); }
POLYGEMM_HD double infinity() { return bit_cast<double>(std::uint64_t{0x7ff0} << 48); }

/// The nearest integer, with ties to even, in whatever rounding mode the calling program has set.
/// The value must lie in the range of the result.
POLYGEMM_HD std::int32_t nearest_integer(double value) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  return static_cast<std::int32_t>(rint(value));
#else
  const auto whole = static_cast<std::int32_t>(value);
  const double rest = fabs(value - whole);
  const bool goes_on = rest > 0.5 || (rest == 0.5 && whole % 2 != 0);
  return !goes_on ? whole : value < 0 ? whole - 1 : whole + 1;
#endif
}

/// The field layout of a floating-point encoding of at most 32 bits.
class SmallFloat {
 public:
  POLYGEMM_HD explicit SmallFloat(const ElementTraits& element)
      : encoding_(element.encoding),
        fraction_bits_(element.fraction_bits),
        least_exponent_(1 - element.bias),
        padding_bits_(element.storage_bits - 1 - element.exponent_bits - element.fraction_bits),
        sign_(1U << (element.exponent_bits + element.fraction_bits)) {}

  [[nodiscard]] POLYGEMM_HD double largest() const { return magnitude(largest_code()); }

  [[nodiscard]] POLYGEMM_HD double decode(std::uint32_t stored) const {
    const std::uint32_t code = stored >> padding_bits_;
    const std::uint32_t unsigned_code = code & (sign_ - 1);
    if (encoding_ == Encoding::minus_zero_nan && code == sign_) return quiet_nan();
    double value = magnitude(unsigned_code);
    if (unsigned_code > largest_code()) {
      const bool infinite = encoding_ == Encoding::ieee && unsigned_code == largest_code() + 1;
      value = infinite ? infinity() : quiet_nan();
    }
    return (code & sign_) != 0 ? -value : value;
  }

  /// Only finite numbers saturate, unless the encoding has nothing else to store for an infinity.
  [[nodiscard]] POLYGEMM_HD std::uint32_t encode(double value, bool saturate) const {
    const std::uint32_t sign = (bit_cast<std::uint64_t>(value) >> 63) != 0 ? sign_ : 0;
    if (value != value) return nan_code() << padding_bits_;
    std::uint32_t code = round_magnitude(fabs(value));
    if (code > largest_code()) {
      if ((saturate && fabs(value) < infinity()) || encoding_ == Encoding::finite) {
        code = largest_code();
      } else if (encoding_ == Encoding::minus_zero_nan) {
        return nan_code();
      } else {
        code = largest_code() + 1;  // Infinity, or NaN where there is none.
      }
    }
    if (code == 0 && encoding_ == Encoding::minus_zero_nan) return 0;
    return (sign | code) << padding_bits_;
  }

 private:
  [[nodiscard]] POLYGEMM_HD std::uint32_t largest_code() const {
    if (encoding_ == Encoding::ieee) return sign_ - 1 - (1U << fraction_bits_);
    return encoding_ == Encoding::top_code_nan ? sign_ - 2 : sign_ - 1;
  }

  [[nodiscard]] POLYGEMM_HD std::uint32_t nan_code() const {
    if (encoding_ == Encoding::finite) return 0;
    return encoding_ == Encoding::minus_zero_nan ? sign_ : sign_ - 1;
  }

  [[nodiscard]] POLYGEMM_HD double magnitude(std::uint32_t code) const {
    const std::uint32_t field = code >> fraction_bits_;
    const std::uint32_t binade = field == 0 ? 0 : field - 1;
    const std::uint32_t steps = code - (binade << fraction_bits_);
    return steps * power_of_two(least_exponent_ + static_cast<int>(binade) - fraction_bits_);
  }

  // Codes are consecutive across binades, so a carry out of the fraction lands on the right code.
  [[nodiscard]] POLYGEMM_HD std::uint32_t round_magnitude(double value) const {
    const int own_exponent = exponent_of(value);
    const int exponent = own_exponent < least_exponent_ ? least_exponent_ : own_exponent;
    const auto binade = static_cast<std::uint32_t>(exponent - least_exponent_);
    if (binade >= (sign_ >> fraction_bits_)) return sign_;
    const std::int32_t steps = nearest_integer(value * power_of_two(fraction_bits_ - exponent));
    return (binade << fraction_bits_) + static_cast<std::uint32_t>(steps);
  }

  Encoding encoding_;
  int fraction_bits_;
  int least_exponent_;
  int padding_bits_;
  std::uint32_t sign_;
};

POLYGEMM_HD double largest_value(Element element) {
  const ElementTraits t = traits(element);
  if (element == Element::f64) return 0x1.fffffffffffffp1023;
  if (t.encoding == Encoding::signed_integer) return power_of_two(t.storage_bits - 1) - 1;
  if (is_integer(element)) return power_of_two(t.storage_bits) - 1;
  return SmallFloat(t).largest();
}

POLYGEMM_HD double lowest_value(Element element) {
  const Encoding encoding = traits(element).encoding;
  if (encoding == Encoding::unsigned_integer) return 0;
  return -largest_value(element) - (encoding == Encoding::signed_integer ? 1 : 0);
}

POLYGEMM_HD double decode(Element element, std::uint64_t code) {
  if (element == Element::f64) return bit_cast<double>(code);
  const auto word = static_cast<std::uint32_t>(code);
  if (element == Element::f32) return bit_cast<float>(word);
  if (element == Element::bf16) return bit_cast<float>(word << 16);
  const ElementTraits t = traits(element);
  if (t.encoding == Encoding::unsigned_integer) return word;
  if (t.encoding == Encoding::sign) return word == 0 ? 1 : -1;
  if (t.encoding == Encoding::signed_integer) {
    const int unused_bits = 32 - t.storage_bits;
    return static_cast<std::int32_t>(word << unused_bits) >> unused_bits;
  }
  return SmallFloat(t).decode(word);
}

/// Whether the element has a code that is not finite. Every one that has an infinity has a NaN.
POLYGEMM_HD constexpr bool has_nan(Element element) {
  return !is_integer(element) && traits(element).encoding != Encoding::finite;
}

/// Integers always saturate. An element without NaN stores it as the code zero, and saturates an
/// infinity, so the caller must report those in some other way.
POLYGEMM_HD std::uint64_t encode(Element element, double value, bool saturate) {
  if (element == Element::f64) return bit_cast<std::uint64_t>(value);
  if (element == Element::f32) return bit_cast<std::uint32_t>(static_cast<float>(value));
  const ElementTraits t = traits(element);
  if (!is_integer(element)) return SmallFloat(t).encode(value, saturate);
  if (value != value) return 0;
  if (t.encoding == Encoding::sign) return value < 0 ? 1 : 0;
  const double clamped = fmin(fmax(value, lowest_value(element)), largest_value(element));
  return static_cast<std::uint64_t>(nearest_integer(clamped)) &
         ((std::uint64_t{1} << t.storage_bits) - 1);
}

/// The default rule: finite numbers saturate in 8 bits or fewer, and overflow in wider elements.
POLYGEMM_HD bool saturates(Element element) { return size_bits(element) <= 8; }

POLYGEMM_HD std::uint64_t encode(Element element, double value) {
  return encode(element, value, saturates(element));
}

}  // namespace polygemm::detail
