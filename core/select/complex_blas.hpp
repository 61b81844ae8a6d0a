// A BLAS has complex routines in the precisions of its real ones. So a kernel of the `cpu` backend
// takes a complex product as it is, with no embedding, if those routines can read its operands.
#pragma once

#include "core/select/candidate.hpp"

namespace polygemm::core {

bool is_for_complex_blas(const Request& request, const KernelDescriptor& kernel);

/// The kernel's real element, with the letter of the complex routines.
NativeElement complex_blas_element(const KernelDescriptor& kernel);

/// That of the real product with as many multiplications.
Cost complex_blas_cost(Request request, const Candidate& candidate);

}  // namespace polygemm::core
