// What a GPU does to the sizes, the factors and the elements of one group of a list.
#pragma once

#include <cstdint>

#include "core/base/tiling.hpp"
#include "core/steps/portable/fused_post_ops.hpp"
#include "polygemm/batches.hpp"

namespace polygemm::core {

/// Coordinates are 32-bit, and the last tile reaches past the extent.
POLYGEMM_HD int group_extent(std::int64_t extent) {
  return static_cast<int>(lesser(greater(extent, 0), (std::int64_t{1} << 31) - 1024));
}

/// Multiplies alpha and beta by the group's own factors, and returns the terms to be summed. A
/// kernel cannot throw, so a size that is negative or too large makes the result NaN. A factor of
/// zero hides any NaN in its term.
POLYGEMM_HD int apply_factors(const Group<void>& group, const FusedPostOps& post_ops,
                              std::int64_t index, Epilogue& epilogue) {
  const bool is_sound = group_extent(group.m) == group.m && group_extent(group.n) == group.n &&
                        group_extent(group.k) == group.k;
  epilogue.alpha = is_sound ? epilogue.alpha * group.scale : detail::quiet_nan();
  epilogue.alpha = whole_factor(epilogue.alpha, post_ops.alpha, index);
  epilogue.beta = whole_factor(epilogue.beta, post_ops.beta, index);
  return is_sound && epilogue.alpha != 0 ? static_cast<int>(group.k) : 0;
}

/// Stores the element `at` of a group's C, given its value before the post-ops, and returns its
/// `amax_bits`. The batch of `in_c` is the group, and its row and column are those of the biases.
POLYGEMM_HD std::uint32_t store_in_group(const Matrix& d, const FusedPostOps& post_ops, Position at,
                                         Position in_c, double value) {
  if (post_ops.has_more_than_factors())
    return store_activated(d, post_ops, at, biases_at(post_ops, in_c) + value);
  store_d(d, at, value);
  return 0;
}

/// One group's scales, as those of rows x K.
POLYGEMM_HD Strided<const float> scales_of_group(const ListedScales& scales, std::int64_t group) {
  if (scales.list == nullptr) return {};
  const auto own = load_global<Strided<const float>>(scales.list, group);
  return scales.is_of_b ? Strided<const float>{own.data, own.col_stride, own.row_stride} : own;
}

}  // namespace polygemm::core
