// The sweep that folds block scales into wider elements.
#pragma once

#include <cstdint>

#include "core/base/layout.hpp"
#include "core/steps/conversion_steps.hpp"
#include "core/steps/portable/source.hpp"
#include "core/steps/sweeps/row_shifts.hpp"

namespace polygemm::core {

/// The step that must come before `WidenElements`.
inline ShiftRowsStep shifts_of(const WidenBothStep& step) {
  const auto& [a, b] = step.sides;
  return {{{{a.codes, a.blocks, a.shifts}, {b.codes, b.blocks, b.shifts}}},
          (a.shifts.is_used() ? a : b).predicate};
}

/// One item for each element from `first_col` on.
struct WidenElements {
  WidenStep step;
  std::int64_t first_col = 0;

  [[nodiscard]] POLYGEMM_HD Matrix lines() const {
    Matrix matrix = step.destination;
    matrix.cols -= first_col;
    return runs_down_columns(step.destination) ? transposed(matrix) : matrix;
  }
  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(lines()); }

  POLYGEMM_HD void run(std::int64_t index) const {
    Position at = position_in(lines(), index);
    if (runs_down_columns(step.destination)) at = {at.batch, at.col, at.row};
    at.col += first_col;
    const int shift = recorded_shift(step.shifts, at.batch * step.codes.rows + at.row);
    store(step.destination, at,
          load_packed(step.codes, at) * scale_of(step.blocks, at) * detail::power_of_two(-shift));
  }
};

}  // namespace polygemm::core
