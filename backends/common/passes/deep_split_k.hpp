// The split-K reduction for many splits, or for complex sums. It has the bits of
// `reduce_splits_at`. A thread takes one real part of one element, and a few of the totals that
// take the splits in turn, so even a dot product has all of its partial sums in flight at once.
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/fused_terms.hpp"
#include "backends/common/passes/table.hpp"
#include "backends/common/simt.hpp"
#include "core/steps/portable/split_k.hpp"

namespace polygemm::common {

/// A thread takes one total, or this many if D is large.
inline constexpr int most_totals_per_thread =
    core::split_totals / core::deep_threads_per_number(core::split_totals + 1, 1e9);

/// Adds up `Count` totals at once, so that their loads overlap. Total i takes the splits
/// `i * apart + j * turns` below `splits`, in the order of j.
template <int Count, class Sum>
POLYGEMM_DEVICE void add_totals(Sum (&totals)[Count], const Sum* first, std::int64_t stride,
                                int splits, int apart, int turns) {
  constexpr int rounds = Count == 1 ? 8 : 3;
  POLYGEMM_UNROLL_BY(1)
  for (; splits > 0; splits -= rounds * turns, first += stride * rounds * turns) {
    Sum sums[rounds * Count] = {};
    POLYGEMM_UNROLL
    for (int index = 0; index < rounds * Count; ++index) {
      const int split = index % Count * apart + index / Count * turns;
      if (split < splits) sums[index] = load_global<Sum>(first, split * stride);
    }
    // A total is never a negative zero, so adding the zeros of the padding changes nothing.
    POLYGEMM_UNROLL
    for (int index = 0; index < rounds * Count; ++index) totals[index % Count] += sums[index];
  }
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
    const auto add = [&]<int Count>() {
      Sum totals[Count] = {};
      add_totals(totals, sums + first_turn * stride, stride, count - first_turn, turn_step, turns);
      POLYGEMM_UNROLL
      for (int index = 0; index < Count; ++index)
        shared.store(place_of(first_turn + index * turn_step, 0), totals[index]);
    };
    if (turn_step == turns) {
      add.template operator()<1>();
    } else {
      add.template operator()<most_totals_per_thread>();
    }
    simt::barrier();
    if (is_inside && first_turn == 0 && (own & (parts - 1)) == 0) {
      Sum totals[2] = {};
      POLYGEMM_UNROLL_BY(8)
      for (int total = 0; total < turns; ++total) {
        totals[0] += shared.load<Sum>(place_of(total, 0));
        totals[1] += shared.load<Sum>(place_of(total, parts - 1));
      }
      raise_amax(step.post_ops.amax, finish_totals(step, at, {totals[0], totals[1]}));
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
