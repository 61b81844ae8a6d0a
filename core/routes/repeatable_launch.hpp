#pragma once

#include <cstddef>

#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// A multiply of operands where they lie, which needs no workspace but for split-K accumulators.
struct RepeatableLaunch {
  Launch run;
  MultiplyStep step;  ///< The whole product that it last ran.
  bool swapped;
  SplitK slices{};
  Matrix sums{};  ///< Has no pointer.
  std::size_t workspace_bytes = 0;

  /// Runs `step`. A null `workspace` is drawn from the backend's pool.
  void repeat(const Backend& backend, const Queue& queue, void* workspace) const;
};

/// The same product, which leaves each split's accumulators in `sums` and applies no epilogue.
MultiplyStep in_slices(MultiplyStep step, const SplitK& slices, const Matrix& sums);

}  // namespace polygemm::core
