// NumPy turns a matrix over for LAPACK with one strided `copy` for each column. On one thread, that
// takes many times as long as a GPU needs to factorise it. So once such a run of copies has proved
// slow, threads share each of its calls. No bit depends on that, so it may be decided by the clock.
#pragma once

#include "interop/blas/engine.hpp"

namespace polygemm::drop_in {

/// This is the `Engine`'s `copy`.
void copy_vector(const VectorCopy& copy, const Next& next, const PassOn& pass_on);

}  // namespace polygemm::drop_in
