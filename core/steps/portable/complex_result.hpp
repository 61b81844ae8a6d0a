// The epilogue's arithmetic for one complex element, which every route shares.
#pragma once

#include <cmath>

#include "polygemm/detail/portability.hpp"

namespace polygemm::core {

struct Complex {
  double real;
  double imaginary;
};

/// alpha * sum + beta * c. A real factor does not mix the two parts, so an infinity in one does not
/// make the other NaN.
POLYGEMM_HD Complex complex_result(Complex alpha, Complex sum, Complex beta, Complex c) {
  Complex result{alpha.real * sum.real, alpha.real * sum.imaginary};
  const auto add_turned = [&](double factor, Complex number) {
    if (factor == 0) return;
    result = {fma(-factor, number.imaginary, result.real),
              fma(factor, number.real, result.imaginary)};
  };
  add_turned(alpha.imaginary, sum);
  add_turned(beta.imaginary, c);
  return {fma(beta.real, c.real, result.real), fma(beta.real, c.imaginary, result.imaginary)};
}

}  // namespace polygemm::core
