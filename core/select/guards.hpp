// Decides which range checks a candidate runs on its operands, beyond those that its packs make
// while folding scales.
#pragma once

#include <array>
#include <optional>

#include "core/select/candidate.hpp"
#include "core/steps/range_check_steps.hpp"

namespace polygemm::core {

/// Whether the kernel could flush one of the operands' numbers. The candidate then needs a fallback
/// that cannot.
bool guards_small_numbers(const Candidate& candidate);

/// Sets `least_kept`, or narrows the folding's window, so that the range check rejects every number
/// of this operand that the kernel could flush, alone or in a product or sum.
void guard_small_numbers(const KernelDescriptor& kernel, Element element, OperandFeed& side);

/// The ranges within which the block scales of A and of B must lie, where the candidate needs any.
using ScaleWindows = std::array<std::optional<ScaleWindow>, 2>;
ScaleWindows scale_windows(const Request& request, const Candidate& candidate);

inline bool guards_scales(const Request& request, const Candidate& candidate) {
  return scale_windows(request, candidate) != ScaleWindows{};
}

/// Whether some scales are out of the candidate's range, and would go to the plain loop in double.
bool has_last_resort(const Request& request, const Candidate& candidate);

/// Under the least E8M0 scales, such as those of a softmax's tail, folded numbers would be
/// subnormal, and so would send the product to the last resort. This gives each folding the gain
/// that keeps them all normal, where the sums have room for it.
void raise_least_scales(const Request& request, Candidate& candidate);

}  // namespace polygemm::core
