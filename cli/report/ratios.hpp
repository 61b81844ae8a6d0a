// The distribution of the ratios to the peer, which a mean would hide.
#pragma once

#include <string>

#include "cli/report/comparison.hpp"

namespace polygemm::cli::report {

/// An SVG file with a dot for each dense product that was measured beside the peer, and a strip for
/// each group of each file. Throws if there is no such product.
std::string ratios_to_svg(const Comparison& comparison);

}  // namespace polygemm::cli::report
