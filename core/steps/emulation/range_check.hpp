// The range check of an emulation. From the statistics of a row of A and a column of B, it decides
// whether the method is accurate enough for their dot product. docs/emulation.md derives the loss.
// No product here feeds an addition, so no compiler can fuse the two, and every backend decides
// alike.
#pragma once

#include "core/steps/emulation/numbers.hpp"
#include "core/steps/splitting.hpp"

namespace polygemm::core {

/// The error that rounding one operand causes in a dot product, as a fraction of |A||B|.
struct SideLoss {
  double by_least;  ///< A cruder bound, which holds wherever in the rows the large numbers lie.
  double loss;
};

/// `overlap` is a lower bound on the fraction of terms in which both factors are at least their
/// row's typical magnitude.
POLYGEMM_HD SideLoss side_loss(const Spread& own, const Spread& other, double resolution,
                               double overlap) {
  if (resolution * own.over_safe <= 1) return {0, 0};
  const double by_least = resolution * own.over_least;
  if (!(overlap > 0)) return {by_least, by_least};
  return {by_least,
          fmin(by_least, resolution * own.over_typical * other.mean_over_typical / overlap)};
}

/// If fractions `of_a` and `of_b` of the terms are excluded in the two rows, at least this fraction
/// is excluded in neither.
POLYGEMM_HD double share_outside(float of_a, float of_b) {
  // The margin covers the rounding of the two shares.
  return (1 - 0x1p-16) - (double{of_a} + of_b);
}

POLYGEMM_HD double loss_of(const Spread& a, const Spread& b, double resolution) {
  const double overlap = share_outside(a.small_share, b.small_share);
  const SideLoss of_a = side_loss(a, b, resolution, overlap);
  const SideLoss of_b = side_loss(b, a, resolution, overlap);
  if (of_a.loss == 0 || of_b.loss == 0) return of_a.loss + of_b.loss;
  double of_both = fmin(of_a.by_least * of_b.loss, of_b.by_least * of_a.loss);
  if (overlap > 0)
    of_both =
        fmin(of_both, (resolution * a.over_typical) * (resolution * b.over_typical) / overlap);
  return of_a.loss + of_b.loss + of_both;
}

/// Whether the rows might hold integers, times any power of two, whose |A||B| fits the significand
/// and which the method would not multiply exactly. A native product is exact for those.
POLYGEMM_HD bool may_spoil_integers(const Spread& a, const Spread& b, double resolution,
                                    const Criterion& criterion) {
  // |A||B| is at least the number of terms in which both factors are typical or larger, times the
  // two typical magnitudes. It fits the significand only if that is at most the product of the
  // rows' units divided by the roundoff.
  const double least_units =
      criterion.depth * share_outside(a.small_share, b.small_share) * criterion.native_roundoff;
  const auto is_spoilt = [&](const Spread& own, const Spread& other) {
    constexpr float digits_of_a_part = 11;
    const bool is_held = resolution * own.over_safe <= 1;
    if (criterion.is_by_parts) {
      return (!is_held || own.digits > digits_of_a_part) &&
             least_units <= double{own.coarseness} * other.coarseness;
    }
    // Residues change a number only if its unit is finer than their resolution.
    const double coarseness = fmin(double{own.coarseness}, resolution * own.over_typical);
    return !is_held && least_units <= coarseness * other.coarseness;
  };
  return is_spoilt(a, b) || is_spoilt(b, a);
}

/// Whether the method's actual error, and not only its bound, is like a native product's. The bound
/// allows a rounding for each of K terms, but a native sum errs by a few roundings at any K, and by
/// less where it has few terms.
POLYGEMM_HD bool passes_for_native(const Spread& a, const Spread& b, double resolution,
                                   const Criterion& criterion) {
  constexpr double fewest_terms = 32;
  const double nonzero = share_outside(a.zero_share, b.zero_share);
  if (criterion.depth * nonzero < fewest_terms || may_spoil_integers(a, b, resolution, criterion))
    return false;
  // An estimate of the mean |a b|, in units of the two typical magnitudes. Without zeros it is at
  // least the product of the geometric means, which is four. The second estimate is for rows whose
  // large numbers may not meet.
  const double mean_term = fmin(4 * nonzero, 16 * share_outside(a.small_share, b.small_share));
  const double references = double{a.over_typical} * b.over_typical;
  if (criterion.is_by_parts) {
    // Parts err by several roundings in each term, which average out unless one term dominates. The
    // floor admits short rows of normal numbers.
    constexpr double shortest_row = 200;
    return references <= 2 * fmax(criterion.depth, shortest_row) * mean_term;
  }
  // Residues err in proportion to the product of the norms. This admits normal numbers with the
  // fewest moduli, where they match a native sum.
  constexpr double most_roundings = 1.75;
  return resolution * references <=
         most_roundings * criterion.native_roundoff * criterion.depth * mean_term;
}

enum class Ruling : std::uint8_t {
  passed,
  /// The error bound holds, but the result might be noticeably worse than a native one.
  doubted,
  refused,
};

POLYGEMM_HD bool is_in_range(const Spread& a, const Spread& b, const Criterion& criterion) {
  constexpr float biases = 2 * Spread::exponent_bias;
  return a.reach + b.reach <= biases + static_cast<float>(criterion.most_exponent) &&
         a.smallness + b.smallness <= biases - static_cast<float>(criterion.least_exponent);
}

POLYGEMM_HD Ruling ruling_on(const Spread& a, const Spread& b, double resolution,
                             const Criterion& criterion) {
  const double loss = loss_of(a, b, resolution);
  if (!is_in_range(a, b, criterion) || !(loss <= criterion.most_loss)) return Ruling::refused;
  // Residues have no error but the loss. A loss this small means that no input's last bit mattered.
  const bool is_harmless = !criterion.is_by_parts && 2 * loss <= criterion.native_roundoff;
  return criterion.native_roundoff == 0 || is_harmless ||
                 passes_for_native(a, b, resolution, criterion)
             ? Ruling::passed
             : Ruling::doubted;
}

/// Three parts hold every f32 exactly, so only their gain limits the range: neither a part nor a
/// sum may overflow. A NaN or an infinity has an exponent beyond any limit.
POLYGEMM_HD bool fits_three_parts(const Spread& a, const Spread& b, const Criterion& criterion) {
  constexpr int gain = in_three_parts.gain;
  constexpr int most = 126;
  const int a_top = static_cast<int>(a.largest) - Spread::exponent_bias + gain;
  const int b_top = static_cast<int>(b.largest) - Spread::exponent_bias + gain;
  // Each factor, and K, may be twice its power of two.
  return greater(a_top, b_top) <= most &&
         a_top + b_top + detail::exponent_of(criterion.depth) + 3 <= most;
}

/// Three parts leave out up to two roundings' worth of each term, unless one factor is a bf16. A
/// native sum of one or two terms may err by half as much. The error of a whole product is that
/// of its worst element, so the fullest rows decide.
POLYGEMM_HD bool three_parts_pass_for_native(const Spread& a, const Spread& b,
                                             const Criterion& criterion) {
  constexpr float digits_of_a_part = 8;
  constexpr float fewest_terms = 3;
  return criterion.native_roundoff == 0 || fminf(a.digits, b.digits) <= digits_of_a_part ||
         fminf(a.terms, b.terms) >= fewest_terms;
}

/// How many methods refuse a product whose worst rows are these, if one in fixed point does.
POLYGEMM_HD std::uint64_t refusals_of(const std::array<Spread, 2>& worst,
                                      const Criterion& criterion) {
  const bool takes_three = criterion.tries_three_parts &&
                           fits_three_parts(worst[0], worst[1], criterion) &&
                           three_parts_pass_for_native(worst[0], worst[1], criterion);
  return criterion.methods() - (takes_three ? 1 : 0);
}

struct Decide {
  DecideStep step;

  [[nodiscard]] static POLYGEMM_HD std::int64_t items() { return 1; }

  POLYGEMM_HD void run(std::int64_t /*index*/) const {
    RangeCheckResult& result = *step.range_check;
    const std::array<Spread, 2> worst = load_field(result.worst);
    const bool passes =
        step.criterion.tries_fixed_point &&
        ruling_on(worst[0], worst[1], step.resolution, step.criterion) == Ruling::passed;
    const std::uint64_t refusals = passes ? 0 : refusals_of(worst, step.criterion);
    store_global(&result.refusals, 0, refusals);
    store_global(&result.is_passed_over, 0, lesser(refusals, 1));
    store_global(&result.resolution, 0, step.resolution);
  }
};

}  // namespace polygemm::core
