#pragma once

#include "core/kernel_table.hpp"
#include "core/steps.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::systolic {

void multiply(const core::KernelRow& kernel, const core::MultiplyStep& step, const Queue& queue);

}  // namespace polygemm::systolic
