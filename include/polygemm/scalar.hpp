#pragma once

#include <concepts>

namespace polygemm {

/// Alpha or beta. It is made from a real number, or from a complex one of any library.
struct Scalar {
  double real = 0;
  double imag = 0;

  constexpr Scalar(double real_part = 0, double imaginary_part = 0)
      : real(real_part), imag(imaginary_part) {}
  template <class Real>
    requires std::constructible_from<double, Real> && (!std::same_as<Real, double>)
  constexpr Scalar(const Real& value) : real(static_cast<double>(value)) {}
  template <class Complex>
    requires requires(const Complex& value) { value.real() + value.imag(); }
  constexpr Scalar(const Complex& value) : real(value.real()), imag(value.imag()) {}

  friend constexpr bool operator==(const Scalar&, const Scalar&) = default;
};

}  // namespace polygemm
