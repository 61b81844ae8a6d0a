#pragma once

#include "core/select/candidate.hpp"

namespace polygemm::core {

/// Decides which operands are packed and which sums are taken in parts, and finds them room. The
/// route's kernel and elements must be chosen.
void lay_out_workspace(const Request& request, Candidate& candidate);

/// What a region of `bytes` takes.
std::size_t aligned_bytes(std::size_t bytes);

/// The options for a route's children, once `user` has taken `bytes`. Throws if that passes the
/// limit.
Options with_less_workspace(Options options, std::size_t bytes, const char* user);

/// Regions are aligned, so the chunk in which a matrix ends is inside its own.
Region reserve(Candidate& candidate, const Matrix& matrix);

/// For an operand that is converted as a whole.
std::array<Region, 3> reserve_quantized(Candidate& candidate, const OperandRequest& operand,
                                        bool with_values = true);

}  // namespace polygemm::core
