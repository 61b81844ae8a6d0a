// The last resorts, for a call that nothing else can compute.
#pragma once

#include "interop/blas/call.hpp"

namespace polygemm::drop_in {

/// Computes a valid GEMM on the host's memory. It is slow, but takes nothing from the heap, puts up
/// with any alignment, and so cannot fail. For any other routine it gives up.
void multiply_in_plain_loop(const Call& call) noexcept;

/// Names the cause and aborts, as a BLAS has no status to return.
[[noreturn]] void give_up(const Call& call, const char* cause) noexcept;

}  // namespace polygemm::drop_in
