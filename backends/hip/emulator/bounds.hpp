// The global memory that the kernels of a step may read and write, which the emulator enforces.
#pragma once

#include "backends/hip/emulator/launch.hpp"
#include "core/steps/backend.hpp"
#include "core/steps/kernel_descriptor.hpp"

namespace polygemm::emulator {

Bounds bounds_of(const core::Step& step);
Bounds bounds_of(const core::KernelDescriptor& kernel, const core::MultiplyStep& step);

}  // namespace polygemm::emulator
