// The last resort of a process that has no other BLAS.
#pragma once

#include "interop/blas/call.hpp"

namespace polygemm::drop_in {

/// Computes a valid call on the host's memory. It is slow, but takes nothing from the heap, puts up
/// with any alignment, and so cannot fail.
void multiply_in_plain_loop(const Call& call) noexcept;

}  // namespace polygemm::drop_in
