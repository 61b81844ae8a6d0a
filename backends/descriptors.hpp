// Each kind of GPU kernel describes itself in a source of its own, which no kernel includes, so
// that a change to a cost compiles none of them again. The costs are in core/targets/costs.ini.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/steps/kernel_descriptor.hpp"

namespace polygemm::common {

/// Every GPU has the shallow kernels. The rates are operations per processor and cycle.
struct ShallowTarget {
  std::string_view backend;
  std::string_view architecture;
  std::string suffix;
  core::Evidence evidence;
  const char* f32_instruction;
  const char* f64_instruction;
  double f32_rate;
  double f64_rate;
};

void append_shallow_descriptors(const ShallowTarget& target,
                                std::vector<core::KernelDescriptor>& descriptors);

}  // namespace polygemm::common

namespace polygemm::wgmma {
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}

namespace polygemm::tcgen05 {
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}

namespace polygemm::mma {
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}

namespace polygemm::skinny {
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}

namespace polygemm::mfma {
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}
