#pragma once

#include "core/route.hpp"

namespace polygemm::core {

/// Decides which operands are packed and which sums are taken in parts, and finds them room. The
/// route's kernel and elements must be chosen.
void lay_out_workspace(const Request& request, Route& route);

}  // namespace polygemm::core
