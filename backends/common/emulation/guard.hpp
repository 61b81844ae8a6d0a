// Whether a method may take the product of two rows. docs/emulation.md derives the loss. No product
// here feeds an addition, so no compiler can fuse the two, and every backend decides alike.
#pragma once

#include "backends/common/emulation/numbers.hpp"

namespace polygemm::common {

/// Bounds, as a share of |A||B|, the sum over terms of each number's shift times the other number.
struct SideLoss {
  double by_least;  ///< Holds wherever the large numbers lie.
  double loss;
};

/// At least a share `overlap` of the terms has numbers that are typical or more on both sides.
POLYGEMM_HD SideLoss side_loss(const core::Spread& own, const core::Spread& other,
                               double resolution, double overlap) {
  if (resolution * own.over_safe <= 1) return {0, 0};
  const double by_least = resolution * own.over_least;
  if (!(overlap > 0)) return {by_least, by_least};
  return {by_least,
          fmin(by_least, resolution * own.over_typical * other.mean_over_typical / overlap)};
}

POLYGEMM_HD double loss_of(const core::Spread& a, const core::Spread& b, double resolution) {
  // The margin covers the rounding of the two shares.
  const double overlap = (1 - 0x1p-16) - (double{a.small_share} + b.small_share);
  const SideLoss of_a = side_loss(a, b, resolution, overlap);
  const SideLoss of_b = side_loss(b, a, resolution, overlap);
  if (of_a.loss == 0 || of_b.loss == 0) return of_a.loss + of_b.loss;
  double of_both = fmin(of_a.by_least * of_b.loss, of_b.by_least * of_a.loss);
  if (overlap > 0)
    of_both =
        fmin(of_both, (resolution * a.over_typical) * (resolution * b.over_typical) / overlap);
  return of_a.loss + of_b.loss + of_both;
}

POLYGEMM_HD bool passes_guard(const core::Spread& a, const core::Spread& b, double resolution,
                              const core::Criterion& criterion) {
  constexpr float biases = 2 * core::Spread::exponent_bias;
  return a.reach + b.reach <= biases + static_cast<float>(criterion.most_exponent) &&
         a.smallness + b.smallness <= biases - static_cast<float>(criterion.least_exponent) &&
         loss_of(a, b, resolution) <= criterion.most_loss;
}

/// For one element, whose column counts reals.
POLYGEMM_HD bool passes_guard(const core::ElementGuard& guard, Position at) {
  const auto spread_of = [&](const core::Profiles& profiles, std::int64_t row) {
    return load_field(profiles.data[index_of(profiles, at.batch, row)].spread);
  };
  return passes_guard(spread_of(guard.profiles[0], at.row), spread_of(guard.profiles[1], at.col),
                      load_field(guard.verdict->resolution), guard.criterion);
}

struct Decide {
  core::DecideStep step;

  [[nodiscard]] static POLYGEMM_HD std::int64_t items() { return 1; }

  POLYGEMM_HD void run(std::int64_t /*index*/) const {
    core::Verdict verdict{};
    verdict.worst = load_field(step.verdict->worst);
    verdict.is_refused = 1;
    POLYGEMM_UNROLLED
    for (int spares = 0; spares <= core::Verdict::most_spare_moduli; ++spares) {
      if (spares >= step.choices || verdict.is_refused == 0) continue;
      verdict.moduli = step.least_moduli + spares;
      verdict.resolution = step.resolutions[spares];
      if (passes_guard(verdict.worst[0], verdict.worst[1], verdict.resolution, step.criterion))
        verdict.is_refused = 0;
    }
    POLYGEMM_UNROLLED
    for (int spare = 0; spare < core::Verdict::most_spare_moduli; ++spare) {
      const bool is_used = verdict.is_refused == 0 && step.least_moduli + spare < verdict.moduli;
      verdict.is_unused[spare] = is_used ? 0 : 1;
    }
    store_global(step.verdict, 0, verdict);
  }
};

}  // namespace polygemm::common
