// Real and complex numbers in registers, so that one loop serves both.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "backends/common/simt.hpp"
#include "core/steps/portable/access.hpp"

namespace polygemm::strided {

/// The real part comes first.
template <class Part, int Parts>
struct alignas(sizeof(Part) * Parts) Number {
  Part parts[Parts];
};

template <Element E>
// NOLINTNEXTLINE(modernize-avoid-c-style-cast): the cast is the compiler's own, of `E`.
inline constexpr int parts_of = is_complex(E) ? 2 : 1;

/// An element as it lies in memory. One of 16 bits is a code.
template <Element E>
using Stored =
    Number<std::conditional_t<component_of(E) == Element::f64, double,
                              std::conditional_t<size_bytes(E) == 2, std::uint16_t, float>>,
           parts_of<E>>;

/// The narrowest of FP32 and FP64 that holds the element's parts.
template <Element E>
using RealOf = std::conditional_t<component_of(E) == Element::f64, double, float>;

template <Element E>
POLYGEMM_DEVICE Stored<E> load(const std::byte* from) {
  return core::load_global<Stored<E>>(from, 0);
}

template <class Real, Element E>
POLYGEMM_DEVICE Number<Real, parts_of<E>> widened(Stored<E> stored, bool conjugates = false) {
  if constexpr (E == Element::f16) {
    return {simt::from_f16(stored.parts[0])};
  } else if constexpr (E == Element::bf16) {
    return {detail::bit_cast<float>(std::uint32_t{stored.parts[0]} << 16)};
  } else if constexpr (is_complex(E)) {
    // Flipping the bit leaves the floating-point units to the products.
    using Bits = core::CodeOfSize<sizeof stored.parts[1]>;
    const Bits sign = conjugates ? Bits{1} << (8 * sizeof(Bits) - 1) : 0;
    return {stored.parts[0],
            detail::bit_cast<RealOf<E>>(detail::bit_cast<Bits>(stored.parts[1]) ^ sign)};
  } else {
    return {stored.parts[0]};
  }
}

template <Element E, class Real>
POLYGEMM_DEVICE Stored<E> rounded(Number<Real, parts_of<E>> value) {
  if constexpr (E == Element::f16) {
    return {simt::to_f16(value.parts[0])};
  } else if constexpr (E == Element::bf16) {
    return {simt::to_bf16(value.parts[0])};
  } else if constexpr (is_complex(E)) {
    return {static_cast<RealOf<E>>(value.parts[0]), static_cast<RealOf<E>>(value.parts[1])};
  } else {
    return {static_cast<RealOf<E>>(value.parts[0])};
  }
}

POLYGEMM_DEVICE float fused(float a, float b, float addend) { return fmaf(a, b, addend); }
POLYGEMM_DEVICE double fused(double a, double b, double addend) { return fma(a, b, addend); }

/// Each part of a complex sum takes the term with A's real part first.
template <class Real, int Parts>
POLYGEMM_DEVICE void add_product(Number<Real, Parts>& sum, Number<Real, Parts> a,
                                 Number<Real, Parts> b) {
  POLYGEMM_UNROLL
  for (int part = 0; part < Parts; ++part)
    sum.parts[part] = fused(a.parts[0], b.parts[part], sum.parts[part]);
  if constexpr (Parts == 2) {
    sum.parts[0] = fused(-a.parts[1], b.parts[1], sum.parts[0]);
    sum.parts[1] = fused(a.parts[1], b.parts[0], sum.parts[1]);
  }
}

template <class Real, int Parts>
POLYGEMM_DEVICE Number<Real, Parts> operator+(Number<Real, Parts> one, Number<Real, Parts> other) {
  POLYGEMM_UNROLL
  for (int part = 0; part < Parts; ++part) one.parts[part] += other.parts[part];
  return one;
}

}  // namespace polygemm::strided
