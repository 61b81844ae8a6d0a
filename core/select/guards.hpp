// Decides which range checks a candidate runs on its operands, and how it shifts their rows.
#pragma once

#include "core/select/candidate.hpp"

namespace polygemm::core {

/// Whether the kernel could flush one of the operands' numbers. The candidate then needs a fallback
/// that cannot.
bool guards_small_numbers(const Candidate& candidate);

/// Sets `least_kept`, or narrows the folding's window, so that the range check rejects every number
/// of this operand that the kernel could flush, alone or in a product or sum.
void guard_small_numbers(const KernelDescriptor& kernel, Element element, OperandFeed& side);

/// Gives a `shift_rule` to each operand whose block scales could leave the kernel's range. A kernel
/// that applies the scales itself needs a copy of them to have its rows shifted, and without
/// `may_copy_scales` they are only checked.
void choose_shift_rules(const Request& request, bool may_copy_scales, Candidate& candidate);

/// Whether some data would need a fallback or a repair, because of its block scales.
inline bool guards_scales(const Candidate& candidate) {
  return candidate.a.shift_rule || candidate.b.shift_rule;
}

/// Whether the shifted rows of one operand meet numbers of any size, which a `PartnerCheck` must
/// then look at.
bool checks_partner(const Request& request, const Candidate& candidate);

/// Whether the kernel itself takes the product in double, by a plain loop, if the scales are out of
/// range. That spares a launch, which only a small product would notice.
bool repairs_in_kernel(const Request& request, const Candidate& candidate);

}  // namespace polygemm::core
