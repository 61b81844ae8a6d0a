// The kernels of the `cpu` backend, which hands its products to the host's BLAS.
#pragma once

#include <vector>

#include "backends/common/host/descriptors.hpp"

namespace polygemm::cpu {

inline void append_descriptors(std::vector<core::KernelDescriptor>& rows) {
  const core::CostTable& costs = host::host_costs();
  const double f32_rate = costs["cpu.blas_f32_rate"];
  for (core::KernelDescriptor& row : host::decoding_rows("blas", "cpu", f32_rate)) {
    row.instruction = row.elements.front().element == Element::f64 ? "cblas_dgemm" : "cblas_sgemm";
    if (is_integer(row.elements.front().element))
      row.cycles_per_k_tile *= costs["cpu.blas_int8_slowdown"];
    rows.push_back(row);
  }
}

}  // namespace polygemm::cpu
