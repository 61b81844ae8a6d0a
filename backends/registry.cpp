// The one list of backends and their tables.
#include <array>
#include <vector>

#include "backends/cpu/table.hpp"
#include "backends/descriptors.hpp"
#include "backends/systolic/table.hpp"
#include "core/base/lifetime.hpp"
#include "core/steps/backend.hpp"

namespace polygemm::core {

std::span<const KernelDescriptor> kernel_table() {
  static const auto& table = immortal([] {
    std::vector<KernelDescriptor> rows;
    wgmma::append_descriptors(rows);
    tcgen05::append_descriptors(rows);
    mma::append_descriptors(rows);
    skinny::append_descriptors(rows);
    mfma::append_descriptors(rows);
    cpu::append_descriptors(rows);
    systolic::append_descriptors(rows);
    return rows;
  }());
  return table;
}

std::span<const GpuModule> gpu_modules() {
  static constexpr std::array modules{GpuModule{"cuda", Platform::cuda, "libcuda.so"},
                                      GpuModule{"hip", Platform::hip, "libamdhip64"},
                                      GpuModule{"hip-emulated", Platform::host, "", "mi300x"}};
  return modules;
}

}  // namespace polygemm::core
