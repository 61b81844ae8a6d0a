// What the host would bring to a call, as its BLAS and its OpenMP runtime tell.
#pragma once

#include "interop/blas/cost.hpp"
#include "interop/blas/next.hpp"

namespace polygemm::drop_in {

/// It measures nothing, so it is the same in every run.
Host host_of(const Next& next);

}  // namespace polygemm::drop_in
