// The steps that make one pass over memory.
#pragma once

#include "backends/cuda/runtime.hpp"
#include "core/steps.hpp"

namespace polygemm::cuda {

void find_scales(const core::ScaleStep& step, const Stream& stream);
void pack(const core::PackStep& step, const Stream& stream);
void combine(const core::CombineStep& step, const Stream& stream);

}  // namespace polygemm::cuda
