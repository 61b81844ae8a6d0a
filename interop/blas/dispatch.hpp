// Decides whether polygemm takes a call, or the next BLAS gets it as it came.
#pragma once

#include "interop/blas/engine.hpp"

namespace polygemm::drop_in {

/// These are the `Engine`'s.
void dispatch(const Call& call, const Next& next, const PassOn& pass_on);
bool take_invalid(const Call& call, const Next& next, const PassOn& pass_on);
extern std::atomic<std::uintptr_t> open_heap;

}  // namespace polygemm::drop_in
