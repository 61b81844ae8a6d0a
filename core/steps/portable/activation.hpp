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

/// The operations for which a kernel may have a quicker form with the same result.
struct PlainOperations {
  template <class Real>
  static POLYGEMM_HD Real quotient(Real dividend, Real divisor) {
    return dividend / divisor;
  }

  /// A NaN stays NaN.
  template <class Real>
  static POLYGEMM_HD Real positive_part(Real x) {
    return x < 0 ? 0 : x;
  }
};

template <class Real, class Operations = PlainOperations>
class Activations {
 public:
  /// A NaN stays NaN.
  static POLYGEMM_HD Real of(Activation activation, Real x) {
    if (activation == Activation::none) return x;
    const Real positive_part = Operations::positive_part(x);
    if (activation == Activation::relu) return positive_part;
    const Real size =
        at_most(std::fabs(x), activation == Activation::gelu ? normal_end : decay_end);
    const Real tail = activation == Activation::gelu
                          ? normal_tail(size)
                          : logistic_tail(activation == Activation::silu ? size : cubic(size));
    return fused(-size, tail, positive_part);
  }

 private:
  static constexpr bool is_double = std::is_same_v<Real, double>;
  using Bits = CodeOfSize<sizeof(Real)>;

  /// At these arguments `decay` and `normal_tail` give zero, and they take no larger one.
  static constexpr Real decay_end = is_double ? 750 : 88;
  static constexpr Real normal_end = is_double ? 750 : 13;

  static POLYGEMM_HD Real fused(Real first, Real second, Real addend) {
    if constexpr (is_double) {
      return fma(first, second, addend);
    } else {
      return fmaf(first, second, addend);
    }
  }

  /// A NaN gives the limit.
  static POLYGEMM_HD Real at_most(Real y, Real limit) { return y < limit ? y : limit; }

  /// Horner's rule. The coefficient of the highest power comes first.
  template <class... Lower>
  static POLYGEMM_HD Real polynomial(Real x, double highest, Lower... lower) {
    auto sum = static_cast<Real>(highest);
    ((sum = fused(sum, x, static_cast<Real>(lower))), ...);
    return sum;
  }

  /// Two to the power of a product from -127 to 0, in FP32. It is zero below -126.5.
  static POLYGEMM_HD Real power_of_two(Real first, Real second) {
    // Adding this leaves the nearest whole number in the lowest bits, with the exponent's bias.
    constexpr Real shift = 0x1.8p23 + 127;
    const Real shifted = fused(first, second, shift);
    const Real rest = fused(first, second, shift - shifted);
    // NOLINTNEXTLINE(modernize-use-std-numbers): the fit only comes near ln 2.
    return polynomial(rest, 0.00132694317, 0.00967129692, 0.0555071123, 0.240222469, 0.693147004,
                      1) *
           detail::bit_cast<Real>(detail::bit_cast<Bits>(shifted) << 23);
  }

  static POLYGEMM_HD Real power_of_half(Bits exponent) {
    return detail::bit_cast<Real>((1023 - exponent) << 52);
  }

  /// exp(-y - low) in double, where y is not negative and `low` is below its last place.
  static POLYGEMM_HD Real decay(Real y, Real low) {
    constexpr Real ln_2_low = 0x1.abc9e3b39803fp-56;
    // Adding this leaves a whole number in the lowest bits.
    constexpr Real shift = 0x1.8p52;
    const Real shifted = fused(y, std::numbers::log2e, shift);
    const Real halvings = shifted - shift;
    const Real rest = fused(halvings, ln_2_low, fused(halvings, std::numbers::ln2, -y)) - low;
    const Real series = polynomial(rest, 1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800,
                                   1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720,
                                   1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1, 1);
    // The power of two is applied in two halves, so that the result can be subnormal.
    const Bits count = detail::bit_cast<Bits>(shifted) - detail::bit_cast<Bits>(shift);
    return series * power_of_half(count / 2) * power_of_half(count - count / 2);
  }

  static POLYGEMM_HD Real logistic_tail(Real y) {
    Real small = 0;
    if constexpr (is_double) {
      small = decay(y, 0);
    } else {
      small = power_of_two(y, -std::numbers::log2e_v<Real>);
    }
    return Operations::quotient(small, 1 + small);
  }

  /// Twice the argument of the tanh in GELU's approximation, since (1 + tanh(y / 2)) / 2 is the
  /// logistic function of y.
  static POLYGEMM_HD Real cubic(Real size) {
    constexpr double root_of_8_over_pi = 1.5957691216057308;
    return at_most(size * polynomial(size * size, 0.044715 * root_of_8_over_pi, root_of_8_over_pi),
                   decay_end);
  }

  /// The tail of the normal distribution.
  ///
  /// In FP32 one polynomial gives its logarithm. The fit is weighted by the tail itself, so its
  /// absolute error is even, while its relative error grows as the tail vanishes.
  ///
  /// In double it is exp(-size^2 / 2) t p(2 t - 1) with t = 1 / (1 + size / 4). The polynomial p is
  /// fitted over the range in which the exponential is not zero.
  static POLYGEMM_HD Real normal_tail(Real size) {
    if constexpr (!is_double) {
      return power_of_two(
          polynomial(size, 6.14477287e-08, -2.1698313e-06, 2.71861591e-05, -0.000126429615,
                     -0.000273013109, 0.00722250948, -0.0525900722, -0.459183335, -1.15110731, -1),
          1);
    } else {
      const Real half = size / 2;
      const Real half_square = half * size;
      const Real t = 1 / fused(size, 0.25, 1);
      const Real fitted =
          polynomial(fused(2, t, -1), -2.497656040005819e-10, 2.538239294124045e-12,
                     3.4941320389877053e-09, -3.710597518187836e-09, -1.9086782108602714e-08,
                     3.86549204780548e-08, 6.588577640171114e-08, -2.5501783481421163e-07,
                     -1.5624767488424463e-07, 1.479753296538511e-06, 1.7873270813696003e-07,
                     -8.78605374206445e-06, -4.769608514812176e-07, 5.777370603749276e-05,
                     3.333606244589607e-05, -0.00040770461062014716, -0.0008699230904510149,
                     0.0018850472414062543, 0.015099143722669163, 0.04663046448992335,
                     0.09678435018555484, 0.15197416049297294, 0.18882128260393788);
      return decay(at_most(half_square, decay_end), fused(half, size, -half_square)) * (t * fitted);
    }
  }
};

/// Calls `use` with the activation as a constant, unless there is none. A loop within `use` then
/// has no branches, and its iterations overlap.
template <class Use>
POLYGEMM_HD void with_known(Activation activation, const Use& use) {
  if (activation == Activation::none) return;
  if (activation == Activation::relu) return use(Activation::relu);
  if (activation == Activation::gelu) return use(Activation::gelu);
  if (activation == Activation::silu) return use(Activation::silu);
  use(Activation::gelu_tanh);
}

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
