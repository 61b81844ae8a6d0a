// What a route checks of its operands on the device, apart from what its packs notice as they fold.
#pragma once

#include <array>
#include <optional>

#include "core/select/candidate.hpp"
#include "core/steps/range_check_steps.hpp"

namespace polygemm::core {

/// Whether the kernel could flush a number of this route, which then needs a fallback that cannot.
bool guards_small_numbers(const Candidate& candidate);

/// Sets `least_kept`, or narrows the folding, so that the guard turns away all that the kernel
/// could flush of this operand, of its products and of their sums.
void guard_small_numbers(const KernelDescriptor& kernel, Element element, OperandFeed& side);

/// The windows that the block scales of A and of B must keep, where the route needs any.
using ScaleWindows = std::array<std::optional<ScaleWindow>, 2>;
ScaleWindows scale_windows(const Request& request, const Candidate& candidate);

inline bool guards_scales(const Request& request, const Candidate& candidate) {
  return scale_windows(request, candidate) != ScaleWindows{};
}

/// Whether some scales are beyond the route, and go to the plain loop in double.
bool has_last_resort(const Request& request, const Candidate& candidate);

}  // namespace polygemm::core
