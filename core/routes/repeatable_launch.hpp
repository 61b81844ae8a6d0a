// A bound kernel launch that a later call can repeat without planning.
#pragma once

#include <cstddef>

#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// A multiply that reads its operands in place, and needs no workspace but for the partial sums of
/// split-K or stream-K.
struct RepeatableLaunch {
  Launch run;
  MultiplyStep step;  ///< The whole product, as it was last run.
  bool swapped;
  SplitK split_k{};
  Matrix sums{};  ///< The layout of the partial sums, with no pointer.
  std::size_t workspace_bytes = 0;
  StreamK stream_k{};
  std::int64_t joined_tiles = 0;  ///< Zero unless the kernel adds its own splits.
  bool is_stacked = false;        ///< The call's batch became one product.

  /// Runs `step`. A null `workspace` is drawn from the backend's pool.
  void repeat(const Backend& backend, const Queue& queue, void* workspace) const;
};

/// The same product, which leaves each split's accumulators in `sums` and applies no epilogue.
MultiplyStep with_split_k(MultiplyStep step, const SplitK& split_k, const Matrix& sums);

}  // namespace polygemm::core
