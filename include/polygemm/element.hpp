// Element encodings. Codecs, planner and error bounds are all driven by `traits`, so a new
// floating-point encoding needs little more than its enumerator and its row.
#pragma once

#include <cstdint>

#include "polygemm/detail/portability.hpp"

namespace polygemm {

// The values are part of the binary interface: add at the end.
enum class Element : std::uint8_t {
  f64,
  f32,
  tf32,
  f16,
  bf16,
  e4m3,
  e5m2,
  e4m3fnuz,
  e5m2fnuz,
  e3m2,
  e2m3,
  e2m1,
  i32,
  i8,
  u8,
  i4,
  b1,
  c32,
  c64,
  pm1,
};

namespace detail {

inline constexpr int element_count = static_cast<int>(Element::pm1) + 1;

enum class Encoding : std::uint8_t {
  ieee,              ///< Infinities and NaNs fill the top exponent.
  top_code_nan,      ///< No infinities; the all-ones magnitude is NaN.
  minus_zero_nan,    ///< No infinities; the code of -0 is NaN.
  finite,            ///< Every code is a number.
  signed_integer,    ///< Two's complement.
  unsigned_integer,  ///< Plain binary.
  complex_pair,      ///< Two IEEE numbers, which the exponent and fraction widths describe.
  sign,              ///< One bit: 0 stands for +1, and 1 for -1.
};

struct ElementTraits {
  const char* name;
  Encoding encoding;
  int storage_bits;  ///< TF32 sits in the top 19 bits of 32.
  int exponent_bits;
  int fraction_bits;
  int bias;
};

POLYGEMM_HD constexpr ElementTraits traits(Element element) {
  switch (element) {
    case Element::f64: return {"f64", Encoding::ieee, 64, 11, 52, 1023};
    case Element::f32: return {"f32", Encoding::ieee, 32, 8, 23, 127};
    case Element::tf32: return {"tf32", Encoding::ieee, 32, 8, 10, 127};
    case Element::f16: return {"f16", Encoding::ieee, 16, 5, 10, 15};
    case Element::bf16: return {"bf16", Encoding::ieee, 16, 8, 7, 127};
    case Element::e4m3: return {"e4m3", Encoding::top_code_nan, 8, 4, 3, 7};
    case Element::e5m2: return {"e5m2", Encoding::ieee, 8, 5, 2, 15};
    case Element::e4m3fnuz: return {"e4m3fnuz", Encoding::minus_zero_nan, 8, 4, 3, 8};
    case Element::e5m2fnuz: return {"e5m2fnuz", Encoding::minus_zero_nan, 8, 5, 2, 16};
    case Element::e3m2: return {"e3m2", Encoding::finite, 6, 3, 2, 3};
    case Element::e2m3: return {"e2m3", Encoding::finite, 6, 2, 3, 1};
    case Element::e2m1: return {"e2m1", Encoding::finite, 4, 2, 1, 1};
    case Element::i32: return {"i32", Encoding::signed_integer, 32, 0, 0, 0};
    case Element::i8: return {"i8", Encoding::signed_integer, 8, 0, 0, 0};
    case Element::u8: return {"u8", Encoding::unsigned_integer, 8, 0, 0, 0};
    case Element::i4: return {"i4", Encoding::signed_integer, 4, 0, 0, 0};
    case Element::b1: return {"b1", Encoding::unsigned_integer, 1, 0, 0, 0};
    case Element::c32: return {"c32", Encoding::complex_pair, 64, 8, 23, 127};
    case Element::c64: return {"c64", Encoding::complex_pair, 128, 11, 52, 1023};
    case Element::pm1: return {"pm1", Encoding::sign, 1, 0, 0, 0};
  }
  return {"unknown", Encoding::finite, 0, 0, 0, 0};
}

}  // namespace detail

POLYGEMM_HD constexpr const char* name(Element element) { return detail::traits(element).name; }

/// What one element takes in memory.
POLYGEMM_HD constexpr int size_bits(Element element) {
  return detail::traits(element).storage_bits;
}

/// Zero for encodings narrower than a byte.
POLYGEMM_HD constexpr int size_bytes(Element element) { return size_bits(element) / 8; }

POLYGEMM_HD constexpr bool is_integer(Element element) {
  using detail::Encoding;
  const Encoding encoding = detail::traits(element).encoding;
  return encoding == Encoding::signed_integer || encoding == Encoding::unsigned_integer ||
         encoding == Encoding::sign;
}

POLYGEMM_HD constexpr bool is_complex(Element element) {
  return detail::traits(element).encoding == detail::Encoding::complex_pair;
}

/// The element of a complex number's two components, and any other element itself.
POLYGEMM_HD constexpr Element component_of(Element element) {
  if (!is_complex(element)) return element;
  return element == Element::c32 ? Element::f32 : Element::f64;
}

}  // namespace polygemm
