#include "core/select/guards.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>

#include "core/operands/scales.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/widening.hpp"
#include "core/steps/scale_windows.hpp"

namespace polygemm::core {
namespace {

bool has_outer_scales(const Format& format) {
  return format.tensor_scale || (format.scaled() && !has_block_scales(format));
}

/// Folding into FP8 has already brought the block scales into a narrow range.
bool sums_carry_wide_scales(const Format& format, const OperandFeed& side) {
  return has_block_scales(format) && spans_f32(format.scale) &&
         !(side.folding && side.folding->is_narrow);
}

bool has_wide_exponent(const Format& format) {
  return detail::traits(format.element).exponent_bits > detail::traits(Element::f16).exponent_bits;
}

/// No scale is outside these.
constexpr Binades any_binades{-255, 255};

Binades binades_of(const std::optional<ScaleWindow>& window) {
  if (!window) return any_binades;
  return {window->least > 0 ? std::ilogb(window->least) : any_binades.least,
          std::ilogb(window->most)};
}

Binades overlap_of(Binades first, Binades second) {
  return {std::max(first.least, second.least), std::min(first.most, second.most)};
}

/// The scales that reach the kernel unharmed.
Binades delivered_binades(const OperandFeed& side) {
  if (side.folding && side.folding->is_guarded) return side.folding->exact;
  return side.shifts_rows ? Binades{-126, 127} : any_binades;
}

/// Two operands with wide scales share the range of the sums. A shift aims to leave this many
/// binades of a row's share unused, so that the rows which it meets can take them. With more,
/// ordinary data would need a shift, and so a slower epilogue.
constexpr int lent_binades = 32;

int binades_lent_by(const OperandFeed& side) { return side.shifts_rows ? lent_binades : 0; }

ShiftRule shared_rule(Element element, const OperandFeed& side) {
  const Binades share = binades_of(window_for_sums(element, true, true));
  const Binades exact = overlap_of(delivered_binades(side), {any_binades.least, share.most});
  const Binades spare{share.least + binades_lent_by(side), share.most};
  return {.exact = exact, .aimed = overlap_of(spare, exact), .spare = spare, .limit = {}};
}

/// The rule for the only operand with wide scales, which must lie within `needed`.
ShiftRule lone_rule(Element element, const OperandFeed& side, Binades needed,
                    bool meets_wide_numbers) {
  const Binades exact = overlap_of(delivered_binades(side), needed);
  const Binades share = binades_of(window_for_sums(element, false, true));
  const int inset = meets_wide_numbers ? spare_for_wide_numbers : 0;
  return {.exact = exact,
          .aimed = exact,
          .spare = {share.least + inset, share.most - inset},
          .limit = {}};
}

}  // namespace

bool guards_small_numbers(const Candidate& candidate) {
  return candidate.a.least_kept > 0 || candidate.b.least_kept > 0;
}

void guard_small_numbers(const KernelDescriptor& kernel, Element element, OperandFeed& side) {
  // The products of multiples of this are multiples of FP32's least normal number, and so are their
  // sums. None of them is then subnormal.
  const double quantum = flushes_unseen(kernel) ? 0x1p-63 : 0;
  const double least = is_integer(element) ? 1 : least_positive(element);
  side.flushed_below = 0;
  if (side.folding) {
    if (quantum == 0 || !side.folding->is_guarded) return;
    side.least_kept = quantum;
    int& least_exponent = side.folding->exact.least;
    least_exponent = std::max(least_exponent, std::ilogb(quantum / least));
    return;
  }
  const Element native = side.native.element;
  const double needed = std::max(least_whole(kernel, native),
                                 std::ldexp(quantum, detail::traits(native).fraction_bits));
  if (least < needed) side.least_kept = needed;
}

void choose_shift_rules(const Request& request, bool may_copy_scales, Candidate& candidate) {
  const KernelDescriptor& kernel = *candidate.kernel;
  // A decoding kernel checks the scales itself.
  if (kernel.is(KernelKind::decoding)) return;
  const Format& a = request.a.used;
  const Format& b = request.b.used;
  const auto is_wide = [&](const Format& format, const OperandFeed& side) {
    return candidate.arithmetic.accumulator == Element::f32 && sums_carry_wide_scales(format, side);
  };
  const bool is_shared = is_wide(a, candidate.a) && is_wide(b, candidate.b);
  const bool is_rescaled = reaches_beyond_f32(
      request.is_alpha_near_one, has_outer_scales(a) || has_outer_scales(b), request.output);
  const bool multiplies_scales =
      kernel.scales.needs_normal_products && has_block_scales(a) && has_block_scales(b);
  for (const auto& [own, other, side] :
       {std::tuple{&a, &b, &candidate.a}, {&b, &a, &candidate.b}}) {
    const bool is_in_sums = is_wide(*own, *side) && (is_shared || is_rescaled || multiplies_scales);
    if (!is_in_sums && !side->is_guarded()) continue;
    // The scale of a wide element says nothing of its number's size. A copy of the scales would
    // slow a weight-only kernel, which runs at the speed of memory. And FP32 scales that need only
    // be kept from overflow are seldom huge enough to repay the tenth that their copy costs.
    const bool is_worth_a_copy =
        own->scale == ScaleEncoding::e8m0 || is_rescaled || multiplies_scales;
    side->shifts_rows =
        side->is_guarded() || (may_copy_scales && is_worth_a_copy && !has_wide_exponent(*own) &&
                               !kernel.is(KernelKind::weight_only));
    const Binades needed = !is_in_sums   ? any_binades
                           : is_rescaled ? binades_of(window_for_sums(own->element, false, true))
                                         : binades_of(window_for_products);
    side->shift_rule = is_shared
                           ? shared_rule(own->element, *side)
                           : lone_rule(own->element, *side, needed, has_wide_exponent(*other));
  }
  const ExcessLimit limit{is_shared, is_rescaled || multiplies_scales,
                          binades_lent_by(candidate.a) + binades_lent_by(candidate.b)};
  for (OperandFeed* side : {&candidate.a, &candidate.b}) {
    if (!side->shift_rule) continue;
    side->shift_rule->limit = limit;
    side->shift_rule->is_of_a = side == &candidate.a;
  }
}

bool checks_partner(const Request& request, const Candidate& candidate) {
  return (candidate.a.shifts_rows && !candidate.b.shift_rule &&
          has_wide_exponent(request.b.used)) ||
         (candidate.b.shifts_rows && !candidate.a.shift_rule && has_wide_exponent(request.a.used));
}

bool repairs_in_kernel(const Request& request, const Candidate& candidate) {
  constexpr double launches_worth_one_more = 30;
  return candidate.kernel->has(Extension::last_resort) &&
         candidate.cost.seconds < launches_worth_one_more * request.target.rates.launch_seconds;
}

}  // namespace polygemm::core
