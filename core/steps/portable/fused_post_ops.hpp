// `FusedPostOps` for one element of a real D, added up in double. This is their definition. GPU
// kernels keep a faster FP32 form for the usual cases.
#pragma once

#include <cstdint>

#include "core/steps/fused_post_ops.hpp"
#include "core/steps/portable/activation.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::core {

/// Multiplies a factor by its part in memory, if it has one. A zero stays zero.
POLYGEMM_HD double whole_factor(double factor, const ConstMatrix& in_memory, std::int64_t batch) {
  return in_memory.cols == 0 || factor == 0 ? factor : factor * load_real(in_memory, {batch, 0, 0});
}

/// The host cannot hold a bias to the sizes of groups, and a kernel cannot throw. So an element
/// beyond the end of a bias becomes NaN.
POLYGEMM_HD double bias_at(const ConstMatrix& bias, std::int64_t batch, std::int64_t index) {
  if (bias.cols == 0) return 0;
  return index < bias.rows ? load_real(bias, {batch, index, 0}) : detail::quiet_nan();
}

POLYGEMM_HD double biases_at(const FusedPostOps& post_ops, Position at) {
  return bias_at(post_ops.row_bias, at.batch, at.row) +
         bias_at(post_ops.col_bias, at.batch, at.col);
}

/// Stores the activation of `total`, and returns its `amax_bits`.
POLYGEMM_HD std::uint32_t store_activated(const Matrix& d, const FusedPostOps& post_ops,
                                          Position at, double total) {
  const double value = post_ops.is_in_double ? activated<double>(post_ops.activation, total)
                                             : activated<float>(post_ops.activation, total);
  store_d(d, at, value);
  return amax_bits(value);
}

/// Like `finish_element`. It leaves the amax to its caller, and returns the result's `amax_bits`.
POLYGEMM_HD std::uint32_t finish_with_post_ops(const Epilogue& epilogue,
                                               const FusedPostOps& post_ops, Position at,
                                               double sum) {
  const double alpha = whole_factor(epilogue.alpha, post_ops.alpha, at.batch);
  const double beta = whole_factor(epilogue.beta, post_ops.beta, at.batch);
  double total = biases_at(post_ops, at);
  // A factor of zero hides any NaN in its term.
  if (beta != 0) total = fma(beta, load_c(epilogue, at), total);
  if (alpha != 0) total = fma(alpha, scale_at(epilogue, at) * sum, total);
  return store_activated(epilogue.d, post_ops, at, total);
}

}  // namespace polygemm::core
