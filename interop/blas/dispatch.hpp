// Decides where a valid call runs, and finishes it on the host if a GPU fails.
#pragma once

#include "interop/blas/call.hpp"
#include "interop/blas/next.hpp"

namespace polygemm::drop_in {

/// A BLAS has no status, so this ends the process if nothing can compute the product.
void dispatch(const Call& call, const Next& next) noexcept;

}  // namespace polygemm::drop_in
