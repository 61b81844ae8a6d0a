// The one list of backends and their tables.
#include <array>
#include <vector>

#include "backends/cpu/table.hpp"
#include "backends/cuda/generations.hpp"
#include "backends/descriptors.hpp"
#include "backends/hip/architectures.hpp"
#include "backends/systolic/table.hpp"
#include "core/base/lifetime.hpp"
#include "core/steps/backend.hpp"

namespace polygemm::core {

std::span<const KernelDescriptor> kernel_table() {
  static const auto& table = immortal([] {
    std::vector<KernelDescriptor> descriptors;
    wgmma::append_descriptors(descriptors);
    tcgen05::append_descriptors(descriptors);
    mma::append_descriptors(descriptors);
    skinny::append_descriptors(descriptors);
    weights::append_descriptors(descriptors);
    strided::nvidia::append_descriptors(descriptors);
    wave::append_descriptors(descriptors);
    skinny::amd::append_descriptors(descriptors);
    strided::amd::append_descriptors(descriptors);
    for (const mma::Generation& generation : mma::generations)
      common::append_vendor_descriptors(mma::fma_target_of(generation), "cublaslt",
                                        "cublasLtMatmul", descriptors);
    for (const wave::Architecture& architecture : wave::architectures)
      common::append_vendor_descriptors(wave::fma_target_of(architecture), "rocblas",
                                        "rocblas_gemm_strided_batched_ex", descriptors);
    cpu::append_descriptors(descriptors);
    systolic::append_descriptors(descriptors);
    return descriptors;
  }());
  return table;
}

std::span<const GpuModule> gpu_modules() {
  static constexpr std::array modules{
      GpuModule{"cuda", Platform::cuda, "libcuda.so"},
      GpuModule{"hip", Platform::hip, "libamdhip64"},
      GpuModule{"hip-emulated", Platform::host, "", "mi300x", "gfx9"},
      GpuModule{"hip-emulated", Platform::host, "", "rx7900xtx", "gfx1", "hip-emulated32"}};
  return modules;
}

}  // namespace polygemm::core
