// The activation functions, built from IEEE operations only, so that every backend gives the same
// bits. No plain product feeds an addition that it could change, since a compiler would be free to
// fuse the two.
//
// Each smooth activation is computed as max(x, 0) - |x| tail(|x|), which has no cancellation on
// either side of zero.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <type_traits>

#include "core/steps/portable/epilogue.hpp"
#include "polygemm/epilogue.hpp"

namespace polygemm::core {

struct IeeeDivision {
  template <class Real>
  static POLYGEMM_HD Real of(Real dividend, Real divisor) {
    return dividend / divisor;
  }
};

template <class Real, class Quotient = IeeeDivision>
class Activations {
 public:
  /// A NaN stays NaN.
  static POLYGEMM_HD Real of(Activation activation, Real x) {
    if (activation == Activation::none) return x;
    const Real positive_part = x < 0 ? 0 : x;
    if (activation == Activation::relu) return positive_part;
    const Real size = at_most_negligible(x < 0 ? -x : x);
    const Real tail = activation == Activation::gelu
                          ? normal_tail(size)
                          : logistic_tail(activation == Activation::silu ? size : cubic(size));
    return fused(-size, tail, positive_part);
  }

 private:
  static constexpr bool is_double = std::is_same_v<Real, double>;
  using Bits = CodeOfSize<sizeof(Real)>;

  static POLYGEMM_HD Real fused(Real first, Real second, Real addend) {
    if constexpr (is_double) {
      return fma(first, second, addend);
    } else {
      return fmaf(first, second, addend);
    }
  }

  /// Horner's rule. The coefficient of the highest power comes first.
  template <class... Lower>
  static POLYGEMM_HD Real polynomial(Real x, double highest, Lower... lower) {
    auto sum = static_cast<Real>(highest);
    ((sum = fused(sum, x, static_cast<Real>(lower))), ...);
    return sum;
  }

  /// Clamps y to a value at which exp(-y) already rounds to zero.
  static POLYGEMM_HD Real at_most_negligible(Real y) {
    constexpr Real negligible = is_double ? 750 : 110;
    return y < negligible ? y : negligible;
  }

  static POLYGEMM_HD Real power_of_half(Bits exponent) {
    return detail::bit_cast<Real>(((is_double ? 1023 : 127) - exponent) << (is_double ? 52 : 23));
  }

  /// exp(-y - low), where y is not negative and `low` is below its last place.
  static POLYGEMM_HD Real decay(Real y, Real low) {
    constexpr auto log2_e = static_cast<Real>(std::numbers::log2e);
    constexpr auto ln_2 = static_cast<Real>(std::numbers::ln2);
    constexpr auto ln_2_low = static_cast<Real>(std::numbers::ln2 - ln_2 + 0x1.abc9e3b39803fp-56);
    // Adding this leaves a whole number in the lowest bits.
    constexpr Real shift = is_double ? 0x1.8p52 : 0x1.8p23;
    y = at_most_negligible(y);
    const Real shifted = fused(y, log2_e, shift);
    const Real halvings = shifted - shift;
    const Real rest = fused(halvings, ln_2_low, fused(halvings, ln_2, -y)) - low;
    Real series = 1.0 / 5040;
    if constexpr (is_double) {
      series = polynomial(rest, 1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800,
                          1.0 / 362880, 1.0 / 40320, series);
    }
    series = polynomial(rest, series, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1, 1);
    // The power of two is applied in two halves, so that the result can be subnormal.
    const Bits count = detail::bit_cast<Bits>(shifted) - detail::bit_cast<Bits>(shift);
    return series * power_of_half(count / 2) * power_of_half(count - count / 2);
  }

  static POLYGEMM_HD Real logistic_tail(Real y) {
    const Real small = decay(y, 0);
    return Quotient::of(small, 1 + small);
  }

  /// Twice the argument of the tanh in GELU's approximation, since (1 + tanh(y / 2)) / 2 is the
  /// logistic function of y.
  static POLYGEMM_HD Real cubic(Real size) {
    constexpr double root_of_8_over_pi = 1.5957691216057308;
    return size * polynomial(size * size, 0.044715 * root_of_8_over_pi, root_of_8_over_pi);
  }

  /// The tail of the normal distribution, as exp(-size^2 / 2) t p(2 t - 1) with t = 1 / (1 + size /
  /// 4). The polynomial p is fitted over the range in which the exponential is not zero.
  static POLYGEMM_HD Real normal_tail(Real size) {
    const Real half = size / 2;
    const Real half_square = half * size;
    const Real t = Quotient::of(Real{1}, fused(size, 0.25, 1));
    const Real s = fused(2, t, -1);
    Real fitted = 0;
    if constexpr (is_double) {
      fitted = polynomial(s, -2.497656040005819e-10, 2.538239294124045e-12, 3.4941320389877053e-09,
                          -3.710597518187836e-09, -1.9086782108602714e-08, 3.86549204780548e-08,
                          6.588577640171114e-08, -2.5501783481421163e-07, -1.5624767488424463e-07,
                          1.479753296538511e-06, 1.7873270813696003e-07, -8.78605374206445e-06,
                          -4.769608514812176e-07, 5.777370603749276e-05, 3.333606244589607e-05,
                          -0.00040770461062014716, -0.0008699230904510149, 0.0018850472414062543,
                          0.015099143722669163, 0.04663046448992335, 0.09678435018555484,
                          0.15197416049297294, 0.18882128260393788);
    } else {
      fitted = polynomial(s, 3.13895964e-05, 4.72491299e-05, -0.000391720422, -0.000880243206,
                          0.0018813506, 0.0151015464, 0.0466308267, 0.0967841708, 0.151974149,
                          0.188821285);
    }
    return decay(half_square, fused(half, size, -half_square)) * (t * fitted);
  }
};

template <class Real>
POLYGEMM_HD Real activated(Activation activation, double sum) {
  const Real value = Activations<Real>::of(activation, static_cast<Real>(sum));
  // NOLINTNEXTLINE(misc-redundant-expression): false for a NaN.
  return value == value ? value : static_cast<Real>(canonical(detail::quiet_nan()));
}

/// The FP32 code of the magnitude. As integers, these order magnitudes, with NaN above infinity.
template <class Real>
POLYGEMM_HD std::uint32_t amax_bits(Real value) {
  return detail::bit_cast<std::uint32_t>(static_cast<float>(value)) & 0x7fffffff;
}

}  // namespace polygemm::core
