// A product with an epilogue or a quantised output. The product goes, at the width of its sums, to
// D or to workspace; one pass then applies the epilogue, and the quantiser follows.
#pragma once

#include "core/operands/problem.hpp"
#include "polygemm/plan.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::core {

struct QuantizedOutput {
  MutableOperand d;
  QuantizeOptions options;
};

/// With `quantized`, the problem's D is its values.
void run_with_epilogue(const Queue& queue, const Problem& problem, const QuantizedOutput* quantized,
                       const Options& options);
Plan plan_with_epilogue(const Queue& queue, const Problem& problem,
                        const QuantizedOutput* quantized, const Options& options);

}  // namespace polygemm::core
