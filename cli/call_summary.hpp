// Boils the drop-in BLAS's report down to a few lines.
#pragma once

#include <istream>
#include <string>

namespace polygemm::cli {

/// The time in each routine, where its calls ran, and what to try next. `path` names the report if
/// it is kept.
std::string summary_of_calls(std::istream& report, double wall_seconds, const std::string& path);

}  // namespace polygemm::cli
