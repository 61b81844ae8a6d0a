// Decides whether a call on host memory is worth a GPU. Nothing here depends on a clock, or on the
// order in which threads arrive, so a program takes the same routes in every run.
#pragma once

#include "interop/blas/call.hpp"
#include "interop/blas/cost.hpp"

namespace polygemm::drop_in {

/// It may start the GPU, to learn its rates.
bool gains_from_gpu(const Call& call, const Host& host);

}  // namespace polygemm::drop_in
