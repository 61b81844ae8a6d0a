// Binds a multiply step to a strided kernel.
#pragma once

#include "backends/cuda/runtime.hpp"
#include "core/steps/kernel_descriptor.hpp"
#include "core/steps/launch.hpp"

namespace polygemm::strided::nvidia {

core::Launch bind(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                  const cuda::Stream& stream);

}  // namespace polygemm::strided::nvidia
