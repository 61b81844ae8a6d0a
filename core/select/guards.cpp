#include "core/select/guards.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/operands/scales.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/widening.hpp"
#include "core/steps/scale_windows.hpp"
#include "polygemm/detail/scale_codec.hpp"

namespace polygemm::core {
namespace {

bool has_outer_scales(const Format& format) {
  return format.tensor_scale || (format.scaled() && !has_block_scales(format));
}

/// A pack that leaves a scale per row has already brought the block scales into a narrow range.
bool sums_carry_wide_scales(const Format& format, const OperandFeed& side) {
  return has_block_scales(format) && spans_f32(format.scale) &&
         !(side.folding && side.folding->leaves_row_scales);
}

}  // namespace

bool guards_small_numbers(const Candidate& candidate) {
  return candidate.a.least_kept > 0 || candidate.b.least_kept > 0;
}

void guard_small_numbers(const KernelDescriptor& kernel, Element element, OperandFeed& side) {
  // The products of multiples of this are multiples of FP32's least normal number, and so are their
  // sums. None of them is then subnormal.
  const double quantum = kernel.arithmetic.flushes() ? 0x1p-63 : 0;
  const double least = is_integer(element) ? 1 : least_positive(element);
  side.flushed_below = 0;
  if (side.folding) {
    if (quantum == 0 || !side.folding->is_guarded) return;
    side.least_kept = quantum;
    side.folding->least_exponent =
        std::max(side.folding->least_exponent, std::ilogb(quantum / least));
    return;
  }
  const Element native = side.native.element;
  const double needed = std::max(least_whole(kernel, native),
                                 std::ldexp(quantum, detail::traits(native).fraction_bits));
  if (least < needed) side.least_kept = needed;
}

ScaleWindows scale_windows(const Request& request, const Candidate& candidate) {
  const KernelDescriptor& kernel = *candidate.kernel;
  // A decoding kernel checks the scales itself.
  if (kernel.is(KernelKind::decoding) || candidate.arithmetic.accumulator != Element::f32)
    return {};
  const Format& a = request.a.used;
  const Format& b = request.b.used;
  const bool of_a = sums_carry_wide_scales(a, candidate.a);
  const bool of_b = sums_carry_wide_scales(b, candidate.b);
  if (!of_a && !of_b) return {};
  const bool is_rescaled = reaches_beyond_f32(
      request.is_alpha_near_one, has_outer_scales(a) || has_outer_scales(b), request.output);
  ScaleWindows windows{of_a ? window_for_sums(a.element, of_b, is_rescaled) : std::nullopt,
                       of_b ? window_for_sums(b.element, of_a, is_rescaled) : std::nullopt};
  if (is_rescaled || !kernel.scales.needs_normal_products || !has_block_scales(a) ||
      !has_block_scales(b))
    return windows;
  for (std::optional<ScaleWindow>& window : windows)
    window = {window_for_products.least, window.value_or(window_for_products).most};
  return windows;
}

void raise_least_scales(const Request& request, Candidate& candidate) {
  const ScaleWindows windows = scale_windows(request, candidate);
  const std::optional<ScaleWindow>& window_of_a = windows[0];
  // Only windows on both sides keep the raised sums from overflowing.
  if (!window_of_a || !windows[1] || window_of_a->least > 0) return;
  for (const auto& [operand, side] :
       {std::pair{&request.a, &candidate.a}, {&request.b, &candidate.b}}) {
    auto& folding = side->folding;
    if (!folding || !folding->is_guarded) continue;
    const int least_exponent = exponent_offset_of(operand->used) - detail::e8m0_bias;
    folding->gain_bits = std::max(folding->least_exponent - least_exponent, 0);
  }
}

bool has_last_resort(const Request& request, const Candidate& candidate) {
  return candidate.a.is_guarded() || candidate.b.is_guarded() || guards_scales(request, candidate);
}

}  // namespace polygemm::core
