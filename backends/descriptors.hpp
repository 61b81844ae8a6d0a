// Each kind of GPU kernel describes itself in a source of its own, which no kernel includes, so
// that a change to a cost compiles none of them again. The costs are in core/targets/costs.ini.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/steps/kernel_descriptor.hpp"

namespace polygemm::common {

/// What the kernels of plain FMA, which every GPU has, need to know of one. The rates are
/// operations per processor and cycle.
struct FmaTarget {
  std::string_view backend;
  std::string_view architecture;
  std::string suffix;
  core::Evidence evidence;
  const char* f32_instruction;
  const char* f64_instruction;
  double f32_rate;
  double f64_rate;
  int shared_bytes;  ///< The most that one thread block can have.
};

void append_shallow_descriptors(const FmaTarget& target,
                                std::vector<core::KernelDescriptor>& descriptors);

/// Where the project's own kernels have been timed, the library runs only by name.
void append_vendor_descriptors(const FmaTarget& target, std::string_view library,
                               const char* routine,
                               std::vector<core::KernelDescriptor>& descriptors);

}  // namespace polygemm::common

namespace polygemm::wgmma {
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}

namespace polygemm::tcgen05 {
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}

namespace polygemm::mma {
struct Generation;
common::FmaTarget fma_target_of(const Generation& generation);
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}  // namespace polygemm::mma

namespace polygemm::skinny {
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}

namespace polygemm::weights {
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}

namespace polygemm::strided::nvidia {
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}

namespace polygemm::wave {
struct Architecture;
common::FmaTarget fma_target_of(const Architecture& architecture);
/// Sets the cycles of the loop and the epilogue, from the disassembly where that has one pace.
void add_loop_costs(core::KernelDescriptor& descriptor);
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}  // namespace polygemm::wave

namespace polygemm::skinny::amd {
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}

namespace polygemm::strided::amd {
void append_descriptors(std::vector<core::KernelDescriptor>& descriptors);
}
