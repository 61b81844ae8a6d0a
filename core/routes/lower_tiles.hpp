// Has a native kernel skip the tiles above the diagonal, for a caller that needs only the others.
// An emulation writes such spans itself, together with those of its verdicts.
#pragma once

#include "core/routes/kernel_route.hpp"

namespace polygemm::core {

/// Returns `route` itself unless it can skip tiles, and the request lets it.
KernelRoutePtr on_lower_tiles(const Request& request, KernelRoutePtr route);

}  // namespace polygemm::core
