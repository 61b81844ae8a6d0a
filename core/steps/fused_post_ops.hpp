// The part of a call's epilogue that a multiply can apply itself, which spares a pass over D.
#pragma once

#include "polygemm/epilogue.hpp"
#include "polygemm/matrix.hpp"

namespace polygemm::core {

/// D = activation(product + bias), where the product is first rounded to FP32 and has no C. One
/// addition rounds alike in FP32 and through double, so the bits are those of an `PostOpsStep`.
struct FusedPostOps {
  /// Of f32, f16 or bf16, with D's extents and a stride of zero along one. Zeros if null.
  ConstMatrix bias{};
  Activation activation = Activation::none;
  float* amax = nullptr;  ///< Raised to the largest magnitude, with NaN on top.
};

}  // namespace polygemm::core
