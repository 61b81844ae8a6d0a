#pragma once

#include <string>
#include <vector>

#include "core/route.hpp"

namespace polygemm::core {

/// For a route that has a scheme.
std::vector<std::string> steps_in_panels(const Request& request, const Route& route);

}  // namespace polygemm::core
