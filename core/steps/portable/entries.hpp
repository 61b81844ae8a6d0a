// The real or complex entries of a matrix, with the arithmetic of the routines' steps. No product
// here feeds an addition but by `fma`, so every compiler gives the same bits.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/steps/portable/access.hpp"
#include "polygemm/scalar.hpp"

namespace polygemm::core {

/// The real part comes first. In memory an entry is aligned only to its parts, as in Fortran.
template <class RealType, int Parts>
struct Entry {
  using Real = RealType;
  static constexpr int parts = Parts;

  Real part[Parts];

  static POLYGEMM_HD Entry from(double real, double imaginary = 0) {
    Entry entry{{static_cast<Real>(real)}};
    if constexpr (Parts == 2) entry.part[1] = static_cast<Real>(imaginary);
    return entry;
  }
  static POLYGEMM_HD Entry load(const void* data, std::int64_t offset) {
    Entry entry{{load_global<Real>(data, offset * Parts)}};
    if constexpr (Parts == 2) entry.part[1] = load_global<Real>(data, offset * Parts + 1);
    return entry;
  }
  POLYGEMM_HD void store(void* data, std::int64_t offset) const {
    store_global(data, offset * Parts, part[0]);
    if constexpr (Parts == 2) store_global(data, offset * Parts + 1, part[1]);
  }

  [[nodiscard]] POLYGEMM_HD Real real() const { return part[0]; }
  [[nodiscard]] POLYGEMM_HD Real imag() const { return Parts == 2 ? part[Parts - 1] : 0; }
  [[nodiscard]] POLYGEMM_HD bool is_zero() const { return real() == 0 && imag() == 0; }

  [[nodiscard]] POLYGEMM_HD Entry conjugate(bool conjugates = true) const {
    Entry entry = *this;
    if constexpr (Parts == 2) entry.part[1] = conjugates ? -part[1] : part[1];
    return entry;
  }
  POLYGEMM_HD Entry operator-() const {
    Entry entry = conjugate();
    entry.part[0] = -part[0];
    return entry;
  }
  POLYGEMM_HD Entry operator*(Real factor) const {
    Entry entry{{part[0] * factor}};
    if constexpr (Parts == 2) entry.part[1] = part[1] * factor;
    return entry;
  }
  POLYGEMM_HD Entry operator*(Entry other) const {
    if constexpr (Parts == 1) {
      return *this * other.real();
    } else {
      return {{std::fma(real(), other.real(), -(imag() * other.imag())),
               std::fma(real(), other.imag(), imag() * other.real())}};
    }
  }

  [[nodiscard]] POLYGEMM_HD Entry plus(Entry a, Entry b) const {
    Entry sum{{std::fma(a.real(), b.real(), real())}};
    if constexpr (Parts == 2) {
      sum = {{std::fma(-a.imag(), b.imag(), sum.real()),
              std::fma(a.imag(), b.real(), std::fma(a.real(), b.imag(), imag()))}};
    }
    return sum;
  }
  [[nodiscard]] POLYGEMM_HD Entry plus(Real factor, Entry other) const {
    Entry sum{{std::fma(factor, other.real(), real())}};
    if constexpr (Parts == 2) sum.part[1] = std::fma(factor, other.imag(), imag());
    return sum;
  }
  [[nodiscard]] POLYGEMM_HD Entry minus(Entry a, Entry b) const { return plus(-a, b); }

  /// A real factor must not turn an infinite part into NaN in the other.
  [[nodiscard]] POLYGEMM_HD Entry scaled(Scalar factor) const {
    return Parts == 1 || factor.imag == 0 ? *this * static_cast<Real>(factor.real)
                                          : *this * from(factor.real, factor.imag);
  }

  [[nodiscard]] POLYGEMM_HD Entry plus_scaled(Scalar factor, Entry other) const {
    return Parts == 1 || factor.imag == 0 ? plus(static_cast<Real>(factor.real), other)
                                          : plus(from(factor.real, factor.imag), other);
  }

  /// What LAPACK compares to choose a pivot.
  [[nodiscard]] POLYGEMM_HD Real magnitude() const {
    return Parts == 1 ? std::fabs(real()) : std::fabs(real()) + std::fabs(imag());
  }
};

template <Element E>
using EntryOf = Entry<std::conditional_t<component_of(E) == Element::f64, double, float>,
                      is_complex(E) ? 2 : 1>;

/// Calls `body.operator()<E>()` for the element, which is one of the routines' four.
template <class Body>
decltype(auto) with_entries(Element element, const Body& body) {
  if (element == Element::f32) return body.template operator()<Element::f32>();
  if (element == Element::f64) return body.template operator()<Element::f64>();
  if (element == Element::c32) return body.template operator()<Element::c32>();
  return body.template operator()<Element::c64>();
}

/// Divides by a multiplication, as optimised BLAS libraries do. A divisor near an end of the range
/// is scaled first, since its own reciprocal would overflow or lose bits.
template <class Value>
struct alignas(2 * sizeof(Value) < chunk_bytes ? 2 * sizeof(Value) : chunk_bytes) Reciprocal {
  using Real = typename Value::Real;

  Value inverse{};
  Real scale = 1;

  Reciprocal() = default;
  explicit POLYGEMM_HD Reciprocal(Value divisor) {
    constexpr Real far = sizeof(Real) == 8 ? 0x1p1000 : 0x1p120;
    constexpr Real step = sizeof(Real) == 8 ? 0x1p64 : 0x1p32;
    const Real size = divisor.magnitude();
    scale = size > far ? 1 / step : size < 1 / far ? step : 1;
    divisor = divisor * scale;
    if constexpr (Value::parts == 1) {
      inverse = {{1 / divisor.real()}};
    } else {
      // Smith's method, which squares nothing.
      const bool is_steep = std::fabs(divisor.imag()) > std::fabs(divisor.real());
      const Real larger = is_steep ? divisor.imag() : divisor.real();
      const Real smaller = is_steep ? divisor.real() : divisor.imag();
      const Real slope = smaller == 0 ? 0 : smaller / larger;
      const Real part = 1 / std::fma(smaller, slope, larger);
      inverse = is_steep ? Value{{slope * part, -part}} : Value{{part, -slope * part}};
    }
  }

  [[nodiscard]] POLYGEMM_HD Value times(Value dividend) const { return dividend * inverse * scale; }
};

}  // namespace polygemm::core
