#include "core/routes/emulated/methods.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/operands/scales.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/widening.hpp"
#include "core/steps/emulation/basis.hpp"
#include "core/steps/emulation/range_check.hpp"
#include "core/steps/emulation/row_statistics.hpp"

namespace polygemm::core {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// This margin covers the rounding of the row statistics, and second-order errors.
constexpr double usable_share = 0.99;

/// Reconstruction rounds once for each limb after the first.
constexpr double reconstruction_error = (most_limbs - 1) * 0x1p-53;

/// A method that guards each element keeps its marks among the residues.
constexpr int fewest_with_marks = ChainsStep::marked_plane + 1;

std::int64_t real_depth(const Request& request) {
  return std::max<std::int64_t>(is_complex(request) ? 2 * request.k() : request.k(), 1);
}

/// Makes the range check reject whatever would be subnormal in `sums`, or could overflow it.
void keep_within(Element sums, Method& method) {
  // A row is scaled by doubles, which must stay normal.
  constexpr int farthest_top = 1000;
  const int least = std::ilogb(least_normal(sums));
  const int most = std::ilogb(detail::largest_value(sums));
  method.limits = {least, std::max(least, -farthest_top), std::min(most, farthest_top)};
  method.criterion.least_exponent = least;
  method.criterion.most_exponent = most;
}

/// A tolerance asks only for a bound, and `fast` lets FP32 sums be worse than native ones. Any
/// other result must be as accurate in practice as a native product's.
void imitate_native(const Request& request, Criterion& criterion) {
  const Element sums = native_sums_of(request);
  const bool wants_only_a_bound = request.accuracy.level == Accuracy::Level::tolerance ||
                                  (request.accuracy == fast && sums == Element::f32);
  criterion.native_roundoff = wants_only_a_bound ? 0 : unit_roundoff(sums);
  criterion.depth = static_cast<double>(real_depth(request));
}

Method residues_within(const Request& request, Element sums, double sums_error) {
  Method method{.kind = Emulation::residues};
  keep_within(sums, method);
  imitate_native(request, method.criterion);
  method.criterion.most_loss = std::max(0.0, usable_share * (sums_error - reconstruction_error));
  return method;
}

/// The most that a sum can change, as a share of the product of its rows' norms, if each number
/// moves by `resolution` times its row's norm. A row's 1-norm is at most its norm times root K.
double normwise_loss(double resolution, std::int64_t depth) {
  const double of_one_side = resolution * std::sqrt(static_cast<double>(depth));
  return compound(of_one_side, of_one_side);
}

/// How far the row statistics may overstate a norm, since they round each magnitude to a step.
double slack_of_norms(std::int64_t depth) {
  return (1 + std::ldexp(std::sqrt(static_cast<double>(depth)), -SecondReading::step_bits)) *
         (1 + 0x1p-19);
}

/// A normwise loss does not depend on the data, so the planner has already judged it. A row may
/// then hold numbers of any size below its largest, subnormal ones included.
void accept_any_spread(Method& method) {
  method.criterion.most_loss = infinity;
  method.criterion.native_roundoff = 0;
  method.limits.least = std::ilogb(least_normal(Element::f64)) - 1;
}

/// The statistics of the worst of many rows of normally distributed numbers.
Spread usual_spread(std::int64_t depth) {
  constexpr auto unbounded = std::numeric_limits<float>::infinity();
  return {.reach = 0,
          .largest = 0,
          .smallness = 0,
          .over_least = unbounded,
          .over_safe = unbounded,
          .over_typical = static_cast<float>(4.3 * std::sqrt(static_cast<double>(depth))),
          .mean_over_typical = 3.4F,
          .small_share = 0.25F,
          .zero_share = 0,
          .digits = 0,
          .coarseness = 0,
          .terms = static_cast<float>(depth),
          .from_start = 0,
          .to_end = 0};
}

int digits_of(const Format& format) {
  const int digits = significant_bits(component_of(format.element));
  const bool has_wide_scales = has_block_scales(format) && format.scale == ScaleEncoding::f32;
  return has_wide_scales ? std::max(digits, significant_bits(Element::f32)) : digits;
}

/// The ratio of the format's largest magnitude to its least nonzero one.
double range_of(const Format& format) {
  const Element element = component_of(format.element);
  if (has_block_scales(format)) return infinity;
  return std::max(detail::largest_value(element), -detail::lowest_value(element)) /
         (is_integer(element) ? 1 : least_positive(element));
}

}  // namespace

Element native_sums_of(const Request& request) {
  const auto is_double = [](const OperandRequest& operand) {
    return component_of(operand.used.element) == Element::f64;
  };
  return is_double(request.a) || is_double(request.b) ? Element::f64 : Element::f32;
}

double allowed_sums_error(const Request& request) {
  if (request.accuracy.level != Accuracy::Level::tolerance)
    return repeated(unit_roundoff(native_sums_of(request)), real_depth(request));
  const Element output = component_of(request.output);
  const double tolerance =
      request.accuracy.tolerance / (is_complex(request) ? std::numbers::sqrt2 : 1);
  return usable_share * (tolerance - finished_bound(0, output).relative);
}

double resolution_of(const Method& method, int count, std::int64_t depth) {
  const Basis& basis = method.is_by_2m ? basis_of<Recovered::real_part>(count)
                                       : basis_of<Recovered::real_number>(count);
  // By Cauchy-Schwarz, two rows of this norm give a sum below half the product of the moduli.
  const double norm = std::sqrt(basis.product[0] / 2) * (1 - 0x1p-10);
  const double before_rounding = norm - std::sqrt(static_cast<double>(depth)) / 2;
  return before_rounding > 0 ? 1 / before_rounding : infinity;
}

Offers offers_of(const Method& method) {
  const Criterion& criterion = method.criterion;
  const auto depth = static_cast<std::int64_t>(criterion.depth);
  Offers offers{method.least_moduli, 1 + method.most_moduli - method.least_moduli, {}};
  for (int spares = 0; spares < offers.count; ++spares) {
    const double resolution = resolution_of(method, method.least_moduli + spares, depth);
    // The first is the rule of `ChainedElements::refused_among`, and the second keeps the bound. An
    // element that has its own range check has passed that already.
    const double for_native =
        criterion.native_roundoff == 0 ? 0 : 2 * resolution / criterion.native_roundoff;
    const double for_bound =
        method.guards_elements ? 0 : normwise_loss(resolution, depth) / criterion.most_loss;
    offers.by_spares.at(spares) = {resolution, std::max(for_native, for_bound)};
  }
  return offers;
}

EarlyResidues early_residues_of(const Method& method) {
  return {method.least_moduli, offers_of(method).by_spares[0].resolution,
          method.is_by_2m ? ResidueForm::by_2m : ResidueForm::plain};
}

int hopeless_binades(const Offers& offers) {
  // A dominant diagonal falls short by this much, and its row statistics may still pass it.
  constexpr int least = 11;
  constexpr int for_the_other_terms = 2;
  const double share =
      std::clamp(offers.by_spares.at(offers.count - 1).least_share, 0x1p-1000, 1.0);
  return std::max(least, for_the_other_terms - std::ilogb(share));
}

int parts_top_of(Element element) { return std::ilogb(detail::largest_value(element)) - 1; }

std::optional<Bounded> by_residues(const Request& request, double allowed, bool guards_elements) {
  const Element sums = native_sums_of(request);
  const std::int64_t depth = real_depth(request);
  Method method = residues_within(request, sums, allowed);
  method.is_by_2m = is_complex(request);
  method.guards_elements = guards_elements;
  // A native sum's actual error grows only like the square root of its bound. These counts of real
  // moduli match that actual error too.
  const double coarsest = request.accuracy.level == Accuracy::Level::tolerance
                              ? infinity
                              : resolution_of({}, sums == Element::f64 ? 14 : 7, depth);
  const Spread usual = usual_spread(depth);
  const bool is_normwise = request.accuracy.is_normwise;
  const auto is_enough = [&](double resolution) {
    const double loss = is_normwise ? normwise_loss(resolution * slack_of_norms(depth), depth)
                                    : loss_of(usual, usual, resolution);
    return resolution <= coarsest && loss <= method.criterion.most_loss;
  };
  int count = guards_elements ? fewest_with_marks : 1;
  while (count <= most_moduli && !is_enough(resolution_of(method, count, depth))) ++count;
  if (count > most_moduli) return {};
  method.least_moduli = count;
  method.most_moduli = std::min(count + RangeCheckResult::most_spare_moduli, most_moduli);
  if (is_normwise) {
    // The sums are integers until they are scaled in double, so any two fit rows may meet.
    keep_within(Element::f64, method);
    accept_any_spread(method);
    method.criterion.most_exponent = 2 * Spread::exponent_bias;
    method.criterion.least_exponent = -2 * Spread::exponent_bias;
    method.most_moduli = count;
  }
  return Bounded{method, allowed};
}

Bounded reproducibly(const Request& request) {
  const Format& a = request.a.used;
  const Format& b = request.b.used;
  const std::int64_t depth = real_depth(request);
  const int digits = std::max(digits_of(a), digits_of(b));
  const bool is_double = native_sums_of(request) == Element::f64;
  const bool is_narrow = digits <= significant_bits(Element::f16);
  // Tensor cores have a tighter bound than IEEE FP32 sums, but not half as large.
  double sums_error = repeated(unit_roundoff(native_sums_of(request)) / (is_narrow ? 2 : 1), depth);
  int count = is_double ? 16 : is_narrow ? 7 : 8;
  // Fewer moduli suffice if they represent every possible row of these formats exactly.
  const double over_safe =
      2.1 * std::max(range_of(a), range_of(b)) * std::sqrt(static_cast<double>(depth));
  while (count > fewest_with_marks && resolution_of({}, count - 1, depth) * over_safe <= 1) --count;
  if (is_integer(a.element) && is_integer(b.element) && std::isfinite(over_safe)) sums_error = 0;

  Method method = residues_within(request, Element::f64, sums_error);
  method.least_moduli = method.most_moduli = count;
  method.guards_elements = true;
  // A double times its block's scale is rounded as it is read.
  for (const Format& format : {a, b}) {
    if (format.element == Element::f64 && has_block_scales(format))
      sums_error = compound(sums_error, unit_roundoff(Element::f64));
  }
  return {method, sums_error};
}

bool sums_digits_exactly(const Candidate& product, std::int64_t depth) {
  constexpr std::int64_t largest_term = std::int64_t{largest_digit} * largest_digit;
  static_assert(largest_term * longest_residue_sum < 1 << 24, "an f32 holds the sums of a block");
  const Arithmetic& arithmetic = product.arithmetic;
  if (!arithmetic.aligns()) return true;
  const int promoted = product.kernel->sequence.promote_terms;
  const std::int64_t terms = promoted > 0 ? promoted : std::min(depth, longest_residue_sum);
  return largest_term * terms < std::int64_t{2} << arithmetic.trusted_bits();
}

double splitting_error(Element element, int parts) {
  const double u = unit_roundoff(element);
  // Each operand's two parts miss up to u^2 of it, and the product of the low parts is left out.
  return parts == 1 ? repeated(u, 2) : repeated(u * u, 3) * (1 + 4 * u);
}

std::optional<Bounded> by_parts(const Request& request, Method method, const Arithmetic& arithmetic,
                                double least_error, double allowed) {
  keep_within(native_sums_of(request), method);
  imitate_native(request, method.criterion);
  method.criterion.is_by_parts = true;
  // Each row's scale is a normal float.
  const int top = parts_top_of(method.element);
  method.limits.least_top = std::ilogb(least_normal(Element::f32)) + top;
  method.limits.most_top = std::ilogb(detail::largest_value(Element::f32));
  // A subnormal part errs as the least normal one would, or is lost whole where it is flushed.
  method.resolution = std::ldexp(least_normal(method.element), -top);
  double error_of_loss = least_error;
  if (arithmetic.flushes()) {
    const double lowest_part = method.parts == 2 ? unit_roundoff(method.element) : 1;
    method.resolution /= lowest_part;
    error_of_loss += 2 * lowest_part;
  }
  const double usual = repeated(unit_roundoff(Element::f32), real_depth(request));
  const double sums_error = std::min(allowed, std::max(usual, 2 * least_error));
  method.criterion.most_loss = usable_share * (sums_error - least_error) / error_of_loss;
  if (request.accuracy.is_normwise) {
    if (normwise_loss(method.resolution, real_depth(request)) > method.criterion.most_loss)
      return {};
    accept_any_spread(method);
  }
  return Bounded{method, sums_error};
}

Bounded by_three_parts(const Request& request, Method method, const Arithmetic& arithmetic,
                       const Sequence& sequence) {
  keep_within(Element::f32, method);
  imitate_native(request, method.criterion);
  method.criterion.tries_fixed_point = false;
  method.criterion.tries_three_parts = true;
  constexpr Splitting splitting = in_three_parts;
  constexpr std::int64_t terms_per_fold =
      std::int64_t{splitting.steps_per_fold} * splitting.together;
  const std::int64_t depth = round_up(real_depth(request), splitting.together);
  const double u = unit_roundoff(splitting.element);
  // A middle part is at most 2u of its number and a low part u^2, and the nearest bf16 misses by u.
  const double left_out = 2 * u * u * u * (1 + u);
  const double mixed_share = 4 * u * (1 + 2 * u);
  if (!method.is_fused) {
    // A run's high parts come after its mixed products, which may share a block of the instruction
    // with them.
    const std::int64_t run = method.run_depth;
    const double of_mixed =
        mixed_share * summation_error(arithmetic, sequence, splitting.mixed_count * run);
    const double of_high =
        summation_error(arithmetic, sequence, run + arithmetic.block_terms) * (1 + mixed_share);
    // The runs are added in double, but each is rounded to f32 first.
    const double of_runs = compound(unit_roundoff(Element::f32),
                                    repeated(unit_roundoff(Element::f64), ceil_div(depth, run)));
    return {method, compound(left_out + of_mixed, compound(of_high, of_runs))};
  }
  const double of_mixed =
      mixed_share *
      summation_error(arithmetic, {}, splitting.mixed_count * std::min(depth, terms_per_fold));
  const double of_folds = repeated(unit_roundoff(Element::f32), ceil_div(depth, terms_per_fold));
  // Middle parts are rounded, so the magnitudes of all parts add up to a little more than |A||B|.
  const double of_sums = compound(summation_error(arithmetic, sequence, depth), of_folds) * (1 + u);
  return {method, compound(left_out + of_mixed, of_sums)};
}

}  // namespace polygemm::core
