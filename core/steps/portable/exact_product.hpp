// The product of operands in any formats, in double. It is the last resort for data that fails a
// range check.
#pragma once

#include <cstdint>

#include "core/steps/portable/epilogue.hpp"
#include "core/steps/portable/source.hpp"

namespace polygemm::core {

POLYGEMM_HD double exact_sum(const ExactStep& step, Position at) {
  double sum = 0;
  for (std::int64_t k = 0; k < step.a.cols; ++k) {
    const Position in_a{at.batch, at.row, k};
    const Position in_b{at.batch, at.col, k};
    sum = fma(load_packed(step.a, in_a) * scale_of(step.a_blocks, in_a),
              load_packed(step.b, in_b) * scale_of(step.b_blocks, in_b), sum);
  }
  return sum;
}

/// `index` counts the elements of D.
POLYGEMM_HD void finish_exactly(const ExactStep& step, std::int64_t index) {
  const Position at = position_in(step.epilogue.d, index);
  finish_element(step.epilogue, at, exact_sum(step, at), load_c(step.epilogue, at));
}

}  // namespace polygemm::core
