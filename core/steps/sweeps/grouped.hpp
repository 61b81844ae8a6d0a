// The sweeps around a grouped GEMM.
#pragma once

#include <cstdint>

#include "core/base/layout.hpp"
#include "core/steps/grouped_steps.hpp"
#include "core/steps/portable/post_ops.hpp"
#include "core/steps/portable/source.hpp"
#include "polygemm/batches.hpp"

namespace polygemm::core {

POLYGEMM_HD Group<void> group_at(const GroupsOfC& groups, std::int64_t index) {
  return load_global<Group<void>>(groups.list, index);
}

/// Calls `visit` with the group's C and each position in it that belongs to `item`. Neighbouring
/// items get neighbours in memory.
template <class Visit>
POLYGEMM_HD void for_own_elements(const GroupsOfC& groups, std::int64_t item, const Visit& visit) {
  const Group<void> group = group_at(groups, item / groups.items_each);
  if (group.m <= 0 || group.n <= 0) return;
  const Matrix c{group.c.data, groups.element,     group.m,
                 group.n,      group.c.row_stride, group.c.col_stride};
  const bool goes_down = runs_down_columns(c);
  const std::int64_t length = goes_down ? c.rows : c.cols;
  for (std::int64_t index = item % groups.items_each; index < c.rows * c.cols;
       index += groups.items_each) {
    const std::int64_t line = index / length;
    visit(c, goes_down ? Position{0, index % length, line} : Position{0, line, index % length});
  }
}

struct ApplyGroupFactors {
  GroupFactorsStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const {
    return step.groups.count * step.groups.items_each;
  }

  POLYGEMM_HD void run(std::int64_t item) const {
    const Position factor{item / step.groups.items_each, 0, 0};
    if (item % step.groups.items_each == 0) {
      Group<void> group = group_at(step.groups, factor.batch);
      if (step.alpha.data != nullptr) group.scale *= load(step.alpha, factor);
      store_global(step.scaled_list, factor.batch, group);
    }
    if (step.beta.data == nullptr) return;
    const double beta = step.calls_beta * load(step.beta, factor);
    for_own_elements(step.groups, item, [&](const Matrix& c, Position at) {
      store(c, at, beta == 0 ? 0 : beta * load(c, at));
    });
  }
};

struct ApplyGroupPostOps {
  GroupPostOpsStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const {
    return step.groups.count * step.groups.items_each;
  }

  POLYGEMM_HD void run(std::int64_t item) const {
    const std::int64_t group = item / step.groups.items_each;
    const auto bias_at = [&](const ConstMatrix& bias, std::int64_t index) -> double {
      if (bias.cols == 0) return 0;
      return index < bias.rows ? load(bias, {group, index, 0}) : detail::quiet_nan();
    };
    std::uint32_t largest = 0;
    for_own_elements(step.groups, item, [&](const Matrix& c, Position at) {
      const double sum =
          bias_at(step.row_bias, at.row) + bias_at(step.col_bias, at.col) + load(c, at);
      const double value = c.element == Element::f64 ? activated<double>(step.activation, sum)
                                                     : activated<float>(step.activation, sum);
      largest = greater(largest, amax_bits(value));
      store(c, at, value);
    });
    if (step.largest != nullptr) store_global(step.largest, item, largest);
  }
};

}  // namespace polygemm::core
