// The split-K reduction for one element: adds the partial sums in a fixed order, and applies the
// epilogue and any post-ops in double.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/steps/outer_steps.hpp"
#include "core/steps/portable/complex_result.hpp"
#include "core/steps/portable/epilogue.hpp"
#include "core/steps/portable/fused_post_ops.hpp"
#include "core/steps/split_order.hpp"

namespace polygemm::core {

/// The GPU threads that share the totals of one real number of D, where there are many splits.
constexpr int deep_threads_per_number(std::int64_t splits, double numbers) {
  constexpr double enough_to_fill_a_device = 2048;
  if (splits <= split_totals) return 1;
  return numbers > enough_to_fill_a_device ? split_totals / 4 : split_totals;
}

/// Integers are added exactly, and floats in their own precision.
template <class Sum>
using TotalOf = std::conditional_t<std::is_integral_v<Sum>, std::int64_t, Sum>;

/// Calls `visit` with a zero of the type of the sums, or of their parts.
template <class Visit>
POLYGEMM_HD void with_sum_type(const SplitKReduceStep& step, const Visit& visit) {
  if (component_of(step.sums.element) == Element::f32) return visit(0.0F);
  if (component_of(step.sums.element) == Element::f64) return visit(0.0);
  visit(std::int32_t{0});
}

POLYGEMM_HD std::int64_t split_stride(const SplitKReduceStep& step) {
  return step.epilogue.d.batch * step.sums.batch_stride;
}

POLYGEMM_HD void finish_total(const Epilogue& epilogue, Position at, double total) {
  // Processors differ in which of two NaNs they keep, so a NaN total never meets C.
  finish_element(epilogue, at, canonical(total), total != total ? 0 : load_c(epilogue, at));
}

/// For a complex D, whose C has the same element.
template <Element Part>
POLYGEMM_HD void finish_complex(const Epilogue& epilogue, Position at, Complex total) {
  Complex c{0, 0};
  if (epilogue.beta != 0 || epilogue.beta_imaginary != 0) {
    const std::int64_t from = 2 * offset_of(epilogue.c, at);
    c = {load_as<Part>(epilogue.c.data, from), load_as<Part>(epilogue.c.data, from + 1)};
  }
  const Complex result = complex_result({epilogue.alpha, epilogue.alpha_imaginary}, total,
                                        {epilogue.beta, epilogue.beta_imaginary}, c);
  const std::int64_t to = 2 * offset_of(epilogue.d, at);
  store_as<Part>(epilogue.d.data, to, canonical(result.real));
  store_as<Part>(epilogue.d.data, to + 1, canonical(result.imaginary));
}

/// The imaginary part is ignored if D is real. With post-ops, it returns the result's `amax_bits`.
POLYGEMM_HD std::uint32_t finish_totals(const SplitKReduceStep& step, Position at, Complex total) {
  const Epilogue& epilogue = step.epilogue;
  if (step.post_ops.is_used()) return finish_with_post_ops(epilogue, step.post_ops, at, total.real);
  if (epilogue.d.element == Element::c64) {
    finish_complex<Element::f64>(epilogue, at, total);
  } else if (epilogue.d.element == Element::c32) {
    finish_complex<Element::f32>(epilogue, at, total);
  } else {
    finish_total(epilogue, at, total.real);
  }
  return 0;
}

/// Returns what `finish_totals` does.
POLYGEMM_HD std::uint32_t reduce_splits_at(const SplitKReduceStep& step, Position at) {
  Complex totals{0, 0};
  with_sum_type(step, [&](auto zero) {
    using Sum = decltype(zero);
    const int parts = is_complex(step.sums.element) ? 2 : 1;
    const auto total_of = [&](int part) {
      TotalOf<Sum> total = 0;
      for (std::int64_t turn = 0; turn < lesser(step.count, split_totals); ++turn) {
        TotalOf<Sum> own = 0;
        for (std::int64_t split = turn; split < step.count; split += split_totals) {
          own += load_global<Sum>(
              step.sums.data,
              parts * (offset_of(step.sums, at) + split * split_stride(step)) + part);
        }
        total += own;
      }
      return static_cast<double>(total);
    };
    totals = {total_of(0), parts == 2 ? total_of(1) : 0};
  });
  return finish_totals(step, at, totals);
}

}  // namespace polygemm::core
