// The post-ops that a kernel or a step applies as it stores D, which saves a pass over memory.
#pragma once

#include "polygemm/epilogue.hpp"
#include "polygemm/matrix.hpp"

namespace polygemm::core {

/// D = activation(what the `Epilogue` makes of the sum + row_bias + col_bias). Each matrix here is
/// one column for each matrix of the batch or for all, and has no columns if the call lacks it.
///
/// Kernels for groups, the split-K reduction and chains take all of this. A kernel with the
/// extension `post_ops` takes only what `fits_f32`, and a C only of D's element.
struct FusedPostOps {
  ConstMatrix alpha{};  ///< It multiplies the epilogue's, as `beta` does.
  ConstMatrix beta{};
  ConstMatrix row_bias{};
  ConstMatrix col_bias{};
  Activation activation = Activation::none;
  /// Otherwise the total is rounded to FP32, and the activation is computed in FP32.
  bool is_in_double = false;
  float* amax = nullptr;  ///< Raised to the largest magnitude in D, or to NaN if there is one.

  [[nodiscard]] POLYGEMM_HD bool has_factors() const { return alpha.cols > 0 || beta.cols > 0; }
  [[nodiscard]] POLYGEMM_HD bool has_more_than_factors() const {
    return row_bias.cols > 0 || col_bias.cols > 0 || activation != Activation::none ||
           amax != nullptr;
  }
  [[nodiscard]] POLYGEMM_HD bool is_used() const {
    return has_factors() || has_more_than_factors();
  }
  [[nodiscard]] bool fits_f32() const {
    return !is_in_double && !has_factors() && row_bias.element != Element::f64 &&
           col_bias.element != Element::f64;
  }

  /// The same for the transpose of D.
  [[nodiscard]] FusedPostOps turned() const {
    return {alpha, beta, col_bias, row_bias, activation, is_in_double, amax};
  }
};

}  // namespace polygemm::core
