// Grouped GEMM: products of different sizes. A GPU takes them in one launch, and the host one by
// one.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

RoutePtr plan_grouped(const Site& site, const Call& form, const Options& options);

}  // namespace polygemm::core
