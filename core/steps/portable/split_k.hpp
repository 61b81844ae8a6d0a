// The split-K reduction for one element: adds the partial sums in order, and applies the epilogue
// in double.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/steps/outer_steps.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::core {

/// Integers are added exactly, and floats in their own precision.
template <class Sum>
using TotalOf = std::conditional_t<std::is_integral_v<Sum>, std::int64_t, Sum>;

/// Calls `visit` with a zero of the sums' type.
template <class Visit>
POLYGEMM_HD void with_sum_type(const SplitKReduceStep& step, const Visit& visit) {
  if (step.sums.element == Element::f32) return visit(0.0F);
  if (step.sums.element == Element::f64) return visit(0.0);
  visit(std::int32_t{0});
}

POLYGEMM_HD std::int64_t split_stride(const SplitKReduceStep& step) {
  return step.epilogue.d.batch * step.sums.batch_stride;
}

POLYGEMM_HD void finish_total(const Epilogue& epilogue, Position at, double total) {
  // Processors differ in which of two NaNs they keep, so a NaN total never meets C.
  finish_element(epilogue, at, canonical(total), total != total ? 0 : load_c(epilogue, at));
}

POLYGEMM_HD void reduce_splits_at(const SplitKReduceStep& step, Position at) {
  with_sum_type(step, [&](auto zero) {
    using Sum = decltype(zero);
    TotalOf<Sum> total = 0;
    for (std::int64_t split = 0; split < step.count; ++split)
      total +=
          load_global<Sum>(step.sums.data, offset_of(step.sums, at) + split * split_stride(step));
    finish_total(step.epilogue, at, static_cast<double>(total));
  });
}

}  // namespace polygemm::core
