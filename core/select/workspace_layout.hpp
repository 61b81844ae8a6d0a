// Lays out a candidate's packs, scales and partial sums in the workspace.
#pragma once

#include "core/select/candidate.hpp"

namespace polygemm::core {

/// Decides which operands are packed and how K is split, and reserves workspace for both. The
/// candidate's kernel and elements must already be chosen.
void lay_out_workspace(const Request& request, Candidate& candidate);

/// Rounds `bytes` up to the alignment of a region.
std::size_t aligned_bytes(std::size_t bytes);

/// The options for a route's children, after the route has taken `bytes` of the workspace limit.
/// Throws an error that names `user` if that exceeds the limit.
Options with_less_workspace(Options options, std::size_t bytes, const char* user);

/// Adds a region for `matrix`. Regions are aligned, so the 16-byte chunk in which the matrix ends
/// belongs to its region.
Region reserve(Candidate& candidate, const Matrix& matrix);

/// Adds regions for the values, scales and tensor scale of an operand that is quantised first.
std::array<Region, 3> reserve_quantized(Candidate& candidate, const OperandRequest& operand,
                                        bool with_values = true);

/// The same for a request that `has_lists`, whose matrices and scales no pack or check can read.
/// Returns false if the kernel would need a pack.
bool lay_out_for_lists(const Request& request, Candidate& candidate);

}  // namespace polygemm::core
