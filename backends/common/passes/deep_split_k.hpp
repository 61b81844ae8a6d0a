// The split-K reduction for many splits, or for complex sums. It has the bits of
// `reduce_splits_at`. A thread takes one real part of one element, and a few of the totals that
// take the splits in turn, so even a dot product has all of its partial sums in flight at once.
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/table.hpp"
#include "backends/common/simt.hpp"
#include "core/steps/portable/split_k.hpp"

namespace polygemm::common {

template <class Sum>
POLYGEMM_DEVICE Sum total_of(const Sum* first, std::int64_t stride, int count) {
  constexpr int at_once = 8;
  Sum total = 0;
  POLYGEMM_UNROLL_BY(1)
  for (; count > 0; count -= at_once) {
    Sum sums[at_once] = {};
    POLYGEMM_UNROLL
    for (int split = 0; split < at_once; ++split, first += stride) {
      if (split < count) sums[split] = load_global<Sum>(first, 0);
    }
    // A total is never a negative zero, so adding the zeros of the padding changes nothing.
    POLYGEMM_UNROLL
    for (const Sum sum : sums) total += sum;
  }
  return total;
}

template <class Sum>
POLYGEMM_DEVICE void reduce_deep_splits_of(const DeepReduction& plan, simt::Shared shared) {
  const SplitKReduceStep& step = plan.step;
  const int parts = is_complex(step.sums.element) ? 2 : 1;
  const int width = plan.width;
  const int own = simt::thread_index() & (width - 1);
  const int first_turn = simt::thread_index() / width;
  const int turn_step = pass_threads / width;
  const int turns = width == pass_threads ? 1 : split_totals;
  const auto place_of = [&](int total, int part) {
    return (total * width + own + part) * int{sizeof(Sum)};
  };
  POLYGEMM_UNROLL_BY(1)
  for (std::int64_t first = std::int64_t{simt::block_index()} * width; first < plan.numbers;
       first += std::int64_t{simt::block_count()} * width) {
    const bool is_inside = first + own < plan.numbers;
    int col = static_cast<int>(first + own) >> (parts - 1);
    int row = plan.cols.take_from(col);
    const int batch = plan.rows.take_from(row);
    const Position at{batch, row, col};
    const std::int64_t stride = parts * split_stride(step);
    const Sum* const sums = static_cast<const Sum*>(step.sums.data) +
                            parts * offset_of(step.sums, at) + (own & (parts - 1));
    const int count = is_inside ? static_cast<int>(step.count) : 0;
    POLYGEMM_UNROLL_BY(1)
    for (int turn = first_turn; turn < turns; turn += turn_step) {
      shared.store(place_of(turn, 0),
                   total_of(sums + turn * stride, turns * stride,
                            turns == 1 ? count : ceil_div(count - turn, split_totals)));
    }
    simt::barrier();
    if (is_inside && first_turn == 0 && (own & (parts - 1)) == 0) {
      Sum totals[2] = {};
      POLYGEMM_UNROLL_BY(8)
      for (int total = 0; total < turns; ++total) {
        totals[0] += shared.load<Sum>(place_of(total, 0));
        totals[1] += shared.load<Sum>(place_of(total, parts - 1));
      }
      finish_totals(step.epilogue, at, {totals[0], totals[1]});
    }
    simt::barrier();
  }
}

POLYGEMM_DEVICE void reduce_deep_splits(const DeepReduction& plan, simt::Shared shared) {
  if (!holds(plan.step.predicate)) return;
  if (component_of(plan.step.sums.element) == Element::f32)
    return reduce_deep_splits_of<float>(plan, shared);
  reduce_deep_splits_of<double>(plan, shared);
}

}  // namespace polygemm::common
