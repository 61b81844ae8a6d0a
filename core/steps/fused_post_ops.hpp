// The post-ops that a GEMM kernel can apply in its own epilogue, which saves a pass over D.
#pragma once

#include "polygemm/epilogue.hpp"
#include "polygemm/matrix.hpp"

namespace polygemm::core {

/// D = activation(product + bias), where the product is first rounded to FP32 and has no C. One
/// addition rounds alike in FP32 and through double, so the bits are those of a `PostOpsStep`.
struct FusedPostOps {
  /// Of f32, f16 or bf16, with D's extents and a stride of zero along one axis. Zeros if null.
  ConstMatrix bias{};
  Activation activation = Activation::none;
  float* amax = nullptr;  ///< Raised to the largest magnitude in D, or to NaN if there is one.
};

}  // namespace polygemm::core
