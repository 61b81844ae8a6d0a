// Launches the shared passes on a CUDA stream.
#pragma once

#include "backends/common/passes/launches.hpp"
#include "backends/cuda/runtime.hpp"

namespace polygemm::cuda {

common::PassLauncher pass_launcher_on(const Stream& stream);

}  // namespace polygemm::cuda
