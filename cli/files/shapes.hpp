// Problem shapes, from a flag or from a CSV file.
#pragma once

#include <string>
#include <vector>

#include "perf/workload.hpp"

namespace polygemm::cli {

/// Reads `MxNxK`.
perf::Shape parse_shape(const std::string& spelling);

/// Needs the columns m, n and k, in any order; group and batch are optional.
std::vector<perf::Shape> read_shapes(const std::string& path);

}  // namespace polygemm::cli
