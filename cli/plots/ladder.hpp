#pragma once

#include <array>
#include <string>
#include <vector>

#include "perf/ladder.hpp"

namespace polygemm::cli {

/// The rungs on one kind of data.
struct LadderPanel {
  std::string title;
  std::vector<perf::Rung> rungs;
};

/// An SVG of speed against error, with the panels side by side on the same axes. Each panel must
/// have a rung.
std::string draw_ladder(const std::string& heading, const std::array<LadderPanel, 2>& panels);

}  // namespace polygemm::cli
