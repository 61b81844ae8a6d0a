#include "core/select/error_bound.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/base/tiling.hpp"

namespace polygemm::core {
namespace {

using Rule = Arithmetic::Rule;

/// The error of accumulating `blocks` blocks of aligned terms, one after another.
double alignment_error(const Arithmetic& arithmetic, std::int64_t blocks) {
  const double u = unit_roundoff(arithmetic.accumulator);
  const double cut = std::ldexp(1.0, -arithmetic.trusted_bits());
  // A block truncates each term and the running sum when it aligns them, and then its result.
  const double per_block = (arithmetic.block_terms + 1) * cut + std::max(cut, 2 * u);
  if (arithmetic.cuts_the_sum()) return per_block * static_cast<double>(blocks);
  const double between_halves = arithmetic.rule == Rule::widened_halves ? 2 * u : 0;
  return compound(per_block + between_halves, repeated(u, blocks));
}

/// The most that a term, or the sum that it joins, can lose to underflow in one rounding.
double underflow_of(const Arithmetic& arithmetic, bool may_flush) {
  if (arithmetic.rule == Rule::integer) return 0;
  const double normal = least_normal(arithmetic.accumulator);
  if (arithmetic.flushes() && may_flush) return normal;
  return std::max(least_positive(arithmetic.accumulator),
                  arithmetic.cuts_the_sum() ? std::ldexp(normal, -arithmetic.trusted_bits()) : 0);
}

/// The bound is that of sums in the operands' own precision, even where they are wider. So it also
/// holds if a small change to the call, such as another element for C, brings another kernel.
ErrorBound chain_bound(const Request& request, const Candidate& candidate) {
  const Element own = component_of(candidate.kernel->elements.front().element);
  const Element precision = own == Element::f64 ? own : Element::f32;
  const std::int64_t terms = request.k() * (is_complex(request) ? 2 : 1);
  ErrorBound bound =
      finished_bound(repeated(unit_roundoff(precision), terms), component_of(request.output));
  bound.sum_underflow = 2 * static_cast<double>(terms) * least_positive(precision);
  return on_the_modulus(request, bound);
}

}  // namespace

ErrorBound on_the_modulus(const Request& request, ErrorBound bound) {
  if (!is_complex(request)) return bound;
  for (double* term : {&bound.relative, &bound.sum_underflow, &bound.output_underflow})
    *term *= std::numbers::sqrt2;
  return bound;
}

double compound(double first, double second) { return first + second + first * second; }

double repeated(double u, std::int64_t count) {
  return std::expm1(static_cast<double>(count) * std::log1p(u));
}

double summation_error(const Arithmetic& arithmetic, const Sequence& sequence, std::int64_t k) {
  const double u = unit_roundoff(arithmetic.accumulator);
  if (arithmetic.rule == Rule::integer) return 0;
  if (!arithmetic.aligns()) return repeated(u, k);
  const bool promotes = sequence.promote_terms > 0;
  const std::int64_t run = promotes ? std::min<std::int64_t>(k, sequence.promote_terms) : k;
  // A kernel that reorders terms may scatter the last few over all the blocks of a tile.
  const std::int64_t spread = round_up(run, std::max<std::int64_t>(std::ssize(sequence.order), 1));
  const std::int64_t additions =
      (promotes ? ceil_div(k, sequence.promote_terms) : 0) + sequence.splits - 1;
  return compound(
      alignment_error(arithmetic, std::min(run, ceil_div(spread, arithmetic.block_terms))),
      repeated(u, additions));
}

ErrorBound finished_bound(double sums_error, Element output, Element precision) {
  // The sum's conversion, alpha, its product with each scale and with the sum, and the addition.
  constexpr int epilogue_roundings = 6;
  if (output == Element::f64) precision = output;
  const double relative =
      compound(sums_error, repeated(unit_roundoff(precision), epilogue_roundings));
  return {.relative = relative * (1 + unit_roundoff(output)),
          .output_rounding = unit_roundoff(output),
          .output_underflow = least_positive(output) + least_positive(precision)};
}

ErrorBound error_bound(const Request& request, const Candidate& candidate) {
  if (request.output == Element::i32) return {};
  if ((candidate.kernel->is(KernelKind::strided) && !candidate.arithmetic.aligns()) ||
      is_complex(request))
    return chain_bound(request, candidate);
  const Sequence& sequence = candidate.kernel->sequence;
  const std::int64_t terms = request.k() * (candidate.kernel->feed.splits_tf32 ? tf32_parts : 1);
  double relative = summation_error(candidate.arithmetic, sequence, terms);
  for (const OperandFeed* operand : {&candidate.a, &candidate.b}) {
    if (operand->narrowed) relative = compound(relative, unit_roundoff(operand->native.element));
    if (operand->folding && operand->folding->rounds)
      relative = compound(relative, unit_roundoff(operand->native.element));
  }
  const bool scales_promotions = candidate.kernel->scales.encoding == ScaleEncoding::f32;
  if (scales_promotions) relative = compound(relative, unit_roundoff(Element::f32));
  // At stricter levels than `fast`, a range check keeps sums too large to be flushed, unless they
  // start from a tiny C.
  const bool may_flush = request.accuracy == fast || sequence.starts_from_c ||
                         request.packing == Request::Packing::own_element;
  const int lowered_bits = sequence.lowered_bits +
                           (candidate.a.recoding == Recoding::halved ? 1 : 0) +
                           (candidate.b.recoding == Recoding::halved ? 1 : 0);
  const double lost_per_term =
      std::ldexp(2 * underflow_of(candidate.arithmetic, may_flush), lowered_bits);
  ErrorBound bound = finished_bound(relative, request.output);
  bound.sum_underflow = static_cast<double>(terms) * lost_per_term;
  bound.a_flushed_below = candidate.a.flushed_below;
  bound.b_flushed_below = candidate.b.flushed_below;
  return bound;
}

ErrorBound bound_after_epilogue(ErrorBound bound, Activation activation, Element sums,
                                Element output) {
  // Two factors and four terms, each of which rounds twice if it is complex.
  constexpr int roundings_in_double = 12;
  const double u = unit_roundoff(sums);
  const double of_the_sum = compound(compound(bound.relative, repeated(u, 2)),
                                     repeated(unit_roundoff(Element::f64), roundings_in_double));
  const bool is_smooth = activation != Activation::none && activation != Activation::relu;
  const double steepest_slope = is_smooth ? 1.13 : 1;
  const double of_the_activation = is_smooth ? 4 * u * (1 + of_the_sum) : 0;
  bound.output_rounding = unit_roundoff(output);
  bound.relative = (steepest_slope * of_the_sum + of_the_activation) * (1 + bound.output_rounding);
  bound.sum_underflow *= steepest_slope;
  bound.output_underflow =
      steepest_slope * (bound.output_underflow + 2 * least_positive(sums)) + least_positive(output);
  return bound;
}

void widen(ErrorBound& bound, const ErrorBound& other) {
  for (const auto term :
       {&ErrorBound::relative, &ErrorBound::sum_underflow, &ErrorBound::output_underflow,
        &ErrorBound::a_flushed_below, &ErrorBound::b_flushed_below}) {
    bound.*term = std::max(bound.*term, other.*term);
  }
  // By Cauchy-Schwarz, |A||B| is at most the product of the norms.
  bound.is_normwise = bound.is_normwise || other.is_normwise;
}

}  // namespace polygemm::core
