// The kernels of the routines, compiled for the emulator.
#pragma once

#include "backends/common/routines/launches.hpp"
#include "backends/hip/emulator/launch.hpp"

namespace polygemm::emulator {

/// The launch holds a reference to `arguments`.
Launch routine_launch(int index, int blocks, const routines::Arguments& arguments);

/// Like `run`, for blocks that wait for each other. Each gets a thread of its own.
Report run_at_once(const Launch& launch, const Bounds& bounds, const Queue& queue = {});

Bounds bounds_of(const core::RoutineStep& step);

}  // namespace polygemm::emulator
