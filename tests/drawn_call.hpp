// A call whose every choice follows from one seed.
#pragma once

#include <cstdint>
#include <span>

#include "verify/trial.hpp"

namespace polygemm::test {

struct DrawnCall {
  verify::Subject subject;
  verify::Trial trial;
  bool may_be_refused;  ///< It names a kernel, a method or a limit that need not suit it.
};

/// Half of the calls name one of `kernels`, since the planner has few choices for small products.
/// M and N are at most `longest_side`, and K four times that.
DrawnCall draw_call(std::uint64_t seed, const verify::Subject& planned,
                    std::span<const KernelInfo> kernels, std::int64_t longest_side);

}  // namespace polygemm::test
