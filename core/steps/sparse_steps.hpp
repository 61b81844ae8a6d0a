// The steps of 2:4 sparsity. Every operand is rows x K. docs/sparsity.md describes the layout.
#pragma once

#include <cstdint>

#include "core/steps/arguments.hpp"
#include "polygemm/operand.hpp"

namespace polygemm::core {

/// In each group of four, keeps the two `codes` at which `ranked` has the largest magnitudes.
struct PruneStep {
  Source ranked;
  ConstMatrix codes;
  /// Gets zeros in place of the other two, unless it is null. It may alias `codes`.
  Matrix pruned;
  BasicCompressed<void> compressed{};  ///< Written too, unless it is null.
};

struct ExpandStep {
  BasicCompressed<const void> compressed;
  Matrix dense;
};

/// Finds, in each stretch of a row, the first group of four that violates 2:4.
struct CheckSparsityStep {
  static constexpr std::int64_t stretch = 1024;

  ConstMatrix values;     ///< Checked for two zeros in each group, unless there are `positions`.
  ConstMatrix positions;  ///< Checked for ascending order in each group.
  /// An `i32` for each stretch: the offset of that group in it, or -1 if there is none.
  Matrix faults;
};

}  // namespace polygemm::core
