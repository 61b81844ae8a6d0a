#pragma once

#include "core/select/candidate.hpp"

namespace polygemm::core {

/// Decides which operands are packed and which sums are taken in parts, and finds them room. The
/// route's kernel and elements must be chosen.
void lay_out_workspace(const Request& request, Candidate& candidate);

/// The sums of the slices, with no pointer.
Matrix sums_layout(const Request& request, const Candidate& candidate, std::int64_t slices);

/// What a region of `bytes` takes.
std::size_t aligned_bytes(std::size_t bytes);

/// What is left when `user` has taken a region of `bytes` from the front. Refuses if that does not
/// fit.
Workspace workspace_after(std::size_t bytes, Workspace workspace, const char* user);

/// Regions are aligned, so the chunk in which a matrix ends is inside its own.
Region reserve(Candidate& candidate, const Matrix& matrix);

/// For an operand that is converted as a whole.
std::array<Region, 3> reserve_quantized(Candidate& candidate, const OperandRequest& operand,
                                        bool with_values = true);

}  // namespace polygemm::core
