// The GPU's kernels, compiled for the emulator.
#pragma once

#include <string_view>

#include "backends/common/strided/arguments.hpp"
#include "backends/common/warp/arguments.hpp"
#include "backends/hip/emulator/launch.hpp"

namespace polygemm::common {
class PassArguments;
}

namespace polygemm::emulator {

/// The launch holds a reference to `arguments`.
Launch pass_launch(int index, int blocks, const common::PassArguments& arguments);
Launch multiply_launch(int instance, int blocks, const warp::Arguments& arguments);
Launch skinny_launch(int instance, int blocks, const warp::Arguments& arguments);
Launch strided_launch(std::string_view architecture, int index, int blocks,
                      const strided::Arguments& arguments);

}  // namespace polygemm::emulator
