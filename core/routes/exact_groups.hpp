// The last resort of a grouped GEMM on a GPU, for FP8 and for scales that no kernel there takes.
#pragma once

#include "core/routes/product.hpp"

namespace polygemm::core {

/// Whether the request has such operands, and asks for nothing that the route cannot give.
bool may_take_exact_groups(const Request& request);

RoutePtr exact_groups(const Request& request, const Call& form);

}  // namespace polygemm::core
