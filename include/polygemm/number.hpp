// Value types for views of narrow numbers, the same under every Kokkos version and backend.
#pragma once

#include <cstdint>
#include <type_traits>

#include "polygemm/detail/codec.hpp"
#include "polygemm/element.hpp"

namespace polygemm {

/// Stores one element. Assigning rounds to nearest; arithmetic happens in `float`. In FP8 a finite
/// number saturates, and an infinity stays one, or becomes NaN where the element has none.
template <Element E, class Code>
struct Number {
  Code code;

  Number() = default;
  POLYGEMM_HD Number(double value) : code(static_cast<Code>(detail::encode(E, value))) {}
  POLYGEMM_HD operator float() const { return static_cast<float>(detail::decode(E, code)); }
};

using Half = Number<Element::f16, std::uint16_t>;
using BFloat16 = Number<Element::bf16, std::uint16_t>;
using E4M3 = Number<Element::e4m3, std::uint8_t>;
using E5M2 = Number<Element::e5m2, std::uint8_t>;
using E4M3Fnuz = Number<Element::e4m3fnuz, std::uint8_t>;
using E5M2Fnuz = Number<Element::e5m2fnuz, std::uint8_t>;

template <Element E>
using ElementConstant = std::integral_constant<Element, E>;

/// Maps a C++ type to its encoding. Specialise it to multiply views of another type.
template <class T>
struct ElementOf;
template <Element E, class Code>
struct ElementOf<Number<E, Code>> : ElementConstant<E> {};
template <>
struct ElementOf<double> : ElementConstant<Element::f64> {};
template <>
struct ElementOf<float> : ElementConstant<Element::f32> {};
template <>
struct ElementOf<std::int32_t> : ElementConstant<Element::i32> {};
template <>
struct ElementOf<std::int8_t> : ElementConstant<Element::i8> {};
template <>
struct ElementOf<std::uint8_t> : ElementConstant<Element::u8> {};

template <class T>
inline constexpr Element element_of = ElementOf<std::remove_cv_t<T>>::value;

}  // namespace polygemm
