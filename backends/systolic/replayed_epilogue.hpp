// Reproduces a GPU kernel's epilogue on the CPU, as its `EpilogueRounding` describes it.
#pragma once

#include <cstddef>

#include "backends/common/host/reader.hpp"
#include "core/steps/kernel_descriptor.hpp"

namespace polygemm::systolic {

/// Rows of `sums` start `leading` apart.
void finish_as_kernel(const core::KernelDescriptor& kernel, const core::Epilogue& epilogue,
                      const host::Window& window, const double* sums, std::ptrdiff_t leading);

}  // namespace polygemm::systolic
