// A product on host memory that a GPU computes, a block of D at a time. The copies have buffers of
// their own in the GPU's pool, and each block draws the workspace of its route from there too.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

RoutePtr plan_offload(const Site& site, const Call& form, const Options& options);

}  // namespace polygemm::core
