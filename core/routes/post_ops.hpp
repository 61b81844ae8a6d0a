// Post-ops are what a call applies to its product: factors in memory, biases, an activation, the
// amax, and the rounding to a quantised D. A kernel fuses the simple cases into its epilogue.
// Otherwise the product is written at the width of its accumulators, to D or to workspace, and one
// more pass applies them.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

RoutePtr plan_post_ops(const Site& site, const Call& form, const Options& options);

}  // namespace polygemm::core
