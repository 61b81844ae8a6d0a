#pragma once

#include "backends/cuda/runtime.hpp"
#include "core/launch.hpp"

namespace polygemm::wgmma {

/// `kernel` is a row of this folder's table, and the operands meet its `Feed`.
core::Launch bind(const core::KernelRow& kernel, const core::MultiplyStep& step,
                  const cuda::Stream& stream);

}  // namespace polygemm::wgmma
