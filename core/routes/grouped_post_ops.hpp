// Post-ops for a grouped GEMM on a GPU. The host does not know the groups' sizes, so it cannot
// allocate room for their accumulators. Passes before and after the kernel therefore work on each C
// in place.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

RoutePtr with_grouped_post_ops(RoutePtr kernel, const Site& site, const Call& form,
                               const Options& options);

}  // namespace polygemm::core
