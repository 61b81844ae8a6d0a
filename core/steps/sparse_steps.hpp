// The steps of 2:4 sparsity. In all of them K runs along the rows. docs/sparsity.md has the layout.
#pragma once

#include <cstdint>

#include "core/steps/arguments.hpp"
#include "polygemm/operand.hpp"

namespace polygemm::core {

/// Keeps those of `codes` at which `ranked` has the two largest magnitudes of a group.
struct PruneStep {
  Source ranked;
  ConstMatrix codes;
  Matrix pruned;  ///< Gets zeros for the others, unless it is null. It may be `codes` itself.
  BasicCompressed<void> compressed{};  ///< Written too, unless it is null.
};

struct ExpandStep {
  BasicCompressed<const void> compressed;
  Matrix dense;
};

/// Finds the first group in each stretch of a row that is not 2:4.
struct CheckSparsityStep {
  static constexpr std::int64_t stretch = 1024;

  ConstMatrix values;     ///< Judged by its zeros, unless there are `positions`.
  ConstMatrix positions;  ///< Judged by their order.
  Matrix faults;          ///< An `i32` for each stretch: where that group starts in it, or else -1.
};

}  // namespace polygemm::core
