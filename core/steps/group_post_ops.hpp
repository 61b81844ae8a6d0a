// The post-ops of a grouped GEMM on a GPU. The host does not know the groups' sizes, so it cannot
// allocate room for their sums, and the kernel itself must apply these.
#pragma once

#include "polygemm/epilogue.hpp"
#include "polygemm/matrix.hpp"

namespace polygemm::core {

/// Each matrix is a column for each group or for all, and has no columns if the call lacks it.
struct GroupPostOps {
  ConstMatrix alpha;  ///< It multiplies the call's, as `beta` does.
  ConstMatrix beta;
  ConstMatrix row_bias;
  ConstMatrix col_bias;
  Activation activation = Activation::none;
  float* amax = nullptr;  ///< Raised to the largest magnitude in any C, or to NaN if there is one.
};

}  // namespace polygemm::core
