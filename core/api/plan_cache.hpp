// The cache that lets calls of one form be planned only once.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

/// Returns the tree of routes for the call's form. Each thread caches its latest trees, so planning
/// takes no lock.
RoutePtr cached_tree(const Site& site, const Call& call, const Options& options);

}  // namespace polygemm::core
