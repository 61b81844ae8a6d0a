// Plans a whole call as a tree of routes, and turns such a tree into a public `Plan`.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

RoutePtr plan_call(const Site& site, const Call& form, const Options& options);

Plan describe_tree(const Site& site, const Route& root);

}  // namespace polygemm::core
