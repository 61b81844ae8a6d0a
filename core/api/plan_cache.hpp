#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

/// The tree for the call's form. Each thread keeps its latest ones, so planning takes no lock.
RoutePtr cached_tree(const Site& site, const Call& call, const Options& options);

}  // namespace polygemm::core
