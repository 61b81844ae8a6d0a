// The epilogue of a grouped kernel whose call has a bias, an activation or an amax. It works on one
// sum at a time, in double, and rounds to C's element only at the end.
#pragma once

#include <cstdint>

#include "backends/common/warp/geometry.hpp"
#include "core/steps/portable/activation.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::warp {

class GroupEpilogue {
 public:
  explicit POLYGEMM_DEVICE GroupEpilogue(const Arguments& arguments) : arguments_(arguments) {}

  POLYGEMM_DEVICE void finish(core::Position at, double sum) {
    const core::Epilogue& epilogue = arguments_.epilogue;
    const core::GroupPostOps& post_ops = arguments_.post_ops;
    const bool is_turned = arguments_.is_transposed;
    const double total = bias_at(post_ops.row_bias, at.batch, is_turned ? at.col : at.row) +
                         bias_at(post_ops.col_bias, at.batch, is_turned ? at.row : at.col) +
                         core::finished(epilogue, 1, sum, core::load_c(epilogue, at));
    const double value = epilogue.d.element == Element::f64
                             ? core::activated<double>(post_ops.activation, total)
                             : core::activated<float>(post_ops.activation, total);
    largest_ = core::greater(largest_, core::amax_bits(value));
    core::store_d(epilogue.d, at, value);
  }

  /// Call this after the last `finish`.
  POLYGEMM_DEVICE void raise_amax() const {
    if (float* const amax = arguments_.post_ops.amax)
      simt::raise_to(reinterpret_cast<std::uint32_t*>(amax), largest_);
  }

 private:
  /// A kernel cannot throw, so an element beyond the end of a bias becomes NaN.
  static POLYGEMM_DEVICE double bias_at(const ConstMatrix& bias, std::int64_t group,
                                        std::int64_t index) {
    if (bias.cols == 0) return 0;
    return index < bias.rows ? core::load_real(bias, {group, index, 0}) : detail::quiet_nan();
  }

  const Arguments& arguments_;
  std::uint32_t largest_ = 0;
};

}  // namespace polygemm::warp
