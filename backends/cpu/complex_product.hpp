// A complex product, from operands that the BLAS reads in place.
#pragma once

#include "backends/cpu/blas.hpp"
#include "core/steps/multiply.hpp"

namespace polygemm::cpu {

/// A and B are both `c32` or both `c64`.
void multiply_complex(const Blas& blas, const core::MultiplyStep& step, const Queue& queue);

}  // namespace polygemm::cpu
