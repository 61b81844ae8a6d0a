// The epilogue of a grouped kernel whose call has a bias, an activation or an amax. It works on one
// sum at a time, in double, and rounds to C's element only at the end.
#pragma once

#include <cstdint>

#include "backends/common/fused_terms.hpp"
#include "backends/common/warp/geometry.hpp"
#include "core/steps/portable/fused_post_ops.hpp"

namespace polygemm::warp {

class GroupEpilogue {
 public:
  explicit POLYGEMM_DEVICE GroupEpilogue(const Arguments& arguments) : arguments_(arguments) {}

  POLYGEMM_DEVICE void finish(core::Position at, double sum) {
    const core::Epilogue& epilogue = arguments_.epilogue;
    const core::FusedPostOps& post_ops = arguments_.post_ops;
    const core::Position in_c =
        arguments_.is_transposed ? core::Position{at.batch, at.col, at.row} : at;
    const double total = core::biases_at(post_ops, in_c) +
                         core::finished(epilogue, 1, sum, core::load_c(epilogue, at));
    largest_ = core::greater(largest_, core::store_activated(epilogue.d, post_ops, at, total));
  }

  /// Call this after the last `finish`.
  POLYGEMM_DEVICE void raise_amax() const {
    common::raise_amax(arguments_.post_ops.amax, largest_);
  }

 private:
  const Arguments& arguments_;
  std::uint32_t largest_ = 0;
};

}  // namespace polygemm::warp
