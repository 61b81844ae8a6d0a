#pragma once

#include <string>
#include <vector>

#include "core/select/candidate.hpp"

namespace polygemm::core {

/// For a route that has a scheme.
std::vector<std::string> steps_in_panels(const Request& request, const Candidate& route);

}  // namespace polygemm::core
