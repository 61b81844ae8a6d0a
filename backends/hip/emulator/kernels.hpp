// The GPU's kernels, compiled for the emulator.
#pragma once

#include "backends/common/warp/arguments.hpp"
#include "backends/hip/emulator/launch.hpp"

namespace polygemm::common {
class PassArguments;
}

namespace polygemm::emulator {

/// The launch holds a reference to `arguments`.
Launch pass_launch(int index, int blocks, const common::PassArguments& arguments);
Launch multiply_launch(int instance, int blocks, const warp::Arguments& arguments);

}  // namespace polygemm::emulator
