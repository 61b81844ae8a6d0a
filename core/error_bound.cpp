// The elementwise bound of a route. docs/accuracy.md derives each term.
#include <algorithm>
#include <cmath>

#include "backends/common/tiling.hpp"
#include "core/route.hpp"
#include "core/scales.hpp"

namespace polygemm::core {
namespace {

using common::ceil_div;

double unit_roundoff(Element element) {
  return is_integer(element) ? 0 : std::ldexp(1.0, -traits(element).fraction_bits - 1);
}

/// (1 + first)(1 + second) - 1, without losing small errors.
double compound(double first, double second) { return first + second + first * second; }

/// (1 + u)^count - 1.
double repeated(double u, std::int64_t count) {
  return std::expm1(static_cast<double>(count) * std::log1p(u));
}

double summation_error(const Summation& summation, std::int64_t k) {
  const double u = unit_roundoff(summation.accumulator);
  if (summation.kind == Summation::Kind::integer) return 0;
  if (summation.kind == Summation::Kind::ieee) return repeated(u, k);
  // A block cuts its terms and the running sum at the alignment, then cuts its result.
  const double cut = std::ldexp(1.0, -summation.aligned_bits);
  const double per_block = (summation.block_terms + 1) * cut + std::max(cut, 2 * u);
  const bool promotes = summation.promote_terms > 0;
  const std::int64_t run = promotes ? std::min<std::int64_t>(k, summation.promote_terms) : k;
  const double in_run = per_block * static_cast<double>(ceil_div(run, summation.block_terms));
  return promotes ? compound(in_run, repeated(u, ceil_div(k, summation.promote_terms))) : in_run;
}

}  // namespace

double least_normal(Element element) {
  return is_integer(element) ? 0 : std::ldexp(1.0, 1 - traits(element).bias);
}

double least_positive(Element element) {
  return std::ldexp(least_normal(element), -traits(element).fraction_bits);
}

ErrorBound error_bound(const Request& request, const Route& route) {
  if (request.output == Element::i32) return {};
  const Summation& summation = route.summation;
  const std::int64_t terms = request.k() * (route.kernel->feed.splits_tf32 ? tf32_parts : 1);
  double relative = summation_error(summation, terms);
  for (const OperandRoute* operand : {&route.a, &route.b}) {
    if (operand->narrowed) relative = compound(relative, unit_roundoff(operand->native.element));
    if (operand->folding && operand->folding->rounds)
      relative = compound(relative, unit_roundoff(Element::f64));
  }
  const bool scales_promotions = route.kernel->scales.encoding == ScaleEncoding::f32;
  if (scales_promotions) relative = compound(relative, unit_roundoff(Element::f32));
  // The sum's conversion, alpha, its product with each scale and with the sum, and the addition.
  constexpr int epilogue_roundings = 6;
  const bool in_double = request.output == Element::f64;
  const Element arithmetic = in_double ? Element::f64 : Element::f32;
  relative = compound(relative, repeated(unit_roundoff(arithmetic), epilogue_roundings));

  const double output_rounding = unit_roundoff(request.output);
  const double least_sum = summation.flushes ? least_normal(summation.accumulator)
                                             : least_positive(summation.accumulator);
  double lost_per_term = summation.kind == Summation::Kind::integer
                             ? 0
                             : std::ldexp(2 * least_sum, summation.lowered_bits);
  if (scales_promotions && has_block_scales(request.a.used) && has_block_scales(request.b.used)) {
    // The product of two scales may underflow, where a term that it multiplies is large.
    lost_per_term *= 1 + detail::largest_value(request.a.used.element) *
                             detail::largest_value(request.b.used.element);
  }
  return {relative * (1 + output_rounding),
          output_rounding,
          static_cast<double>(terms) * lost_per_term,
          least_positive(request.output) + least_positive(arithmetic),
          route.a.flushed_below,
          route.b.flushed_below};
}

}  // namespace polygemm::core
