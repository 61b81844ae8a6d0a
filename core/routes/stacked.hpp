// Runs a batch that shares one operand as a single product, which reads that operand once.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

RoutePtr plan_stacked(const Site& site, const Call& form, const Options& options);

}  // namespace polygemm::core
