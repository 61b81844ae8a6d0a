#pragma once

#include "backends/common/routines/launches.hpp"
#include "backends/cuda/runtime.hpp"

namespace polygemm::cuda {

routines::Launcher routine_launcher_on(const Stream& stream);

}  // namespace polygemm::cuda
