// The host's pass that applies post-ops to a product.
#pragma once

#include "core/steps/outer_steps.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::host {

/// D must be real.
void apply_post_ops(const core::PostOpsStep& step, const Queue& queue);

}  // namespace polygemm::host
