// The definition of a `RepairStep`, with one item for each element of D.
#pragma once

#include <cstdint>

#include "core/steps/portable/exact_product.hpp"
#include "core/steps/sweeps/excess.hpp"

namespace polygemm::core {

POLYGEMM_HD Excess excess_of(const RepairStep::Side& side, std::int64_t batch, std::int64_t line) {
  if (side.excesses == nullptr) return {};
  return load_global<Excess>(side.excesses, batch * side.batch_stride + line);
}

/// The excess of the row and the column that meet at an element of D.
POLYGEMM_HD Excess excess_at(const RepairStep& step, Position at) {
  if (step.of_rows.excesses == nullptr && step.of_cols.excesses == nullptr)
    return {.state = Excess::unfit};
  return merged(excess_of(step.of_rows, at.batch, at.row),
                excess_of(step.of_cols, at.batch, at.col));
}

POLYGEMM_HD Predicate predicate_of(const RepairStep& step) { return step.product.predicate; }

struct Repair {
  RepairStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(step.product.epilogue.d); }

  POLYGEMM_HD void run(std::int64_t index) const {
    if (exceeds(excess_at(step, position_in(step.product.epilogue.d, index)), step.limit))
      finish_exactly(step.product, index);
  }
};

}  // namespace polygemm::core
