// Decides whether polygemm takes a call, or the next BLAS gets it as it came.
#pragma once

#include <functional>

#include "interop/blas/call.hpp"
#include "interop/blas/next.hpp"

namespace polygemm::drop_in {

/// Calls a `Next` that is a namesake with the program's own arguments.
using PassOn = std::function<void()>;

/// For a call that passes the reference's checks. It throws only what the next BLAS throws.
void dispatch(const Call& call, const Next& next, const PassOn& pass_on);

/// For any other, which the program's own BLAS may well accept. Returns false if nothing took it.
bool dispatch_invalid(const Call& call, const Next& next, const PassOn& pass_on);

}  // namespace polygemm::drop_in
