// Turns the routines' steps into launches of the entries of `routines::entries`.
#pragma once

#include <functional>

#include "backends/common/routines/table.hpp"

namespace polygemm::routines {

struct Grid {
  int blocks;
  /// The blocks wait for each other, so all must run at once.
  bool is_cooperative = false;
};

struct Launcher {
  int processors;  ///< Each can hold one of the blocks that cooperate.
  std::function<void(int index, Grid grid, const Arguments& arguments)> launch;
};

void launch_step(const core::RoutineStep& step, const Launcher& launcher);

}  // namespace polygemm::routines
