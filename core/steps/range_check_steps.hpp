// The steps that read a product's operands only to see whether its kernel would lose any of their
// numbers. They answer through the word of a `Predicate`, so the host never waits for them.
#pragma once

#include <cstdint>

#include "core/steps/multiply.hpp"

namespace polygemm::core {

/// Looks for a number of `source` divided by `divisors` that is nonzero but smaller than `least`.
struct ElementCheck {
  ScaledMatrix source{};
  RowScales divisors{};
  double least = 0;  ///< A power of two.
};

/// Sets `*word` to `alarm` if either operand fails its check. An empty check passes.
template <class Check>
struct RangeCheckStep {
  Check a{};
  Check b{};
  std::uint64_t* word = nullptr;
  std::uint64_t alarm = 0;
  Predicate predicate{};
};

}  // namespace polygemm::core
