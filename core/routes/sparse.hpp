// Products with 2:4 operands. One of them goes to a sparse kernel where that is faster, and any
// other is expanded to a dense copy.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

RoutePtr plan_sparse(const Site& site, const Call& form, const Options& options);

}  // namespace polygemm::core
