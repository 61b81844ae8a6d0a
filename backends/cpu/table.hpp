// The kernels of the `cpu` backend, which hands its products to the host's BLAS.
#pragma once

#include <vector>

#include "backends/common/host/descriptors.hpp"

namespace polygemm::cpu {

inline void append_descriptors(std::vector<core::KernelDescriptor>& descriptors) {
  const core::CostTable& costs = host::host_costs();
  const double f32_rate = costs["cpu.blas_f32_rate"];
  for (core::KernelDescriptor& descriptor : host::decoding_descriptors("blas", "cpu", f32_rate)) {
    core::NativeElement& native = descriptor.elements.front();
    if (is_integer(native.element)) {
      descriptor.instruction = "cblas_sgemm";
      descriptor.cycles_per_k_tile *= costs["cpu.blas_int8_slowdown"];
    } else {
      // A complex product has a letter of its own.
      descriptor.instruction = "cblas_{a}gemm";
      native.mnemonic = native.element == Element::f64 ? "d" : "s";
    }
    descriptors.push_back(descriptor);
  }
}

}  // namespace polygemm::cpu
