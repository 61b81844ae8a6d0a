#pragma once

#include <string>

#include "polygemm/systolic.hpp"

namespace polygemm::cli {

/// An SVG of the busiest array at four moments, of its first tiles over time, and of where the
/// cycles went.
std::string draw_wavefront(const std::string& heading, const systolic::Chip& chip,
                           const systolic::Product& product, const systolic::Timing& timing);

}  // namespace polygemm::cli
