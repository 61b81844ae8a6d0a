// The factors and biases of a complex epilogue, each of which may be real or complex.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/steps/portable/epilogue.hpp"
#include "polygemm/scalar.hpp"

namespace polygemm::core {

POLYGEMM_HD Scalar load_number(const ConstMatrix& matrix, Position at) {
  if (!is_complex(matrix.element)) return load_real(matrix, at);
  const std::int64_t real = 2 * offset_of(matrix, at);
  if (matrix.element == Element::c32)
    return {load_global<float>(matrix.data, real), load_global<float>(matrix.data, real + 1)};
  return {load_global<double>(matrix.data, real), load_global<double>(matrix.data, real + 1)};
}

/// A real factor leaves an infinity infinite.
POLYGEMM_HD Scalar multiply_add(Scalar factor, Scalar value, Scalar sum) {
  sum = {fma(factor.real, value.real, sum.real), fma(factor.real, value.imag, sum.imag)};
  if (factor.imag == 0) return sum;
  return {fma(-factor.imag, value.imag, sum.real), fma(factor.imag, value.real, sum.imag)};
}

}  // namespace polygemm::core
