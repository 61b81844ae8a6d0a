// The kernels of the `cpu` backend, which hands its products to the host's BLAS.
#pragma once

#include <vector>

#include "backends/common/host/descriptors.hpp"

namespace polygemm::cpu {

inline void append_descriptors(std::vector<core::KernelDescriptor>& descriptors) {
  const core::CostTable& costs = host::host_costs();
  const double f32_rate = costs["cpu.blas_f32_rate"];
  for (core::KernelDescriptor& descriptor : host::decoding_descriptors("blas", "cpu", f32_rate)) {
    descriptor.instruction =
        descriptor.elements.front().element == Element::f64 ? "cblas_dgemm" : "cblas_sgemm";
    if (is_integer(descriptor.elements.front().element))
      descriptor.cycles_per_k_tile *= costs["cpu.blas_int8_slowdown"];
    descriptors.push_back(descriptor);
  }
}

}  // namespace polygemm::cpu
