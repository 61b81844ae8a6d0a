// Predicts the time of a scheme whose blocks are laid out.
#pragma once

#include "core/routes/emulated/scheme.hpp"

namespace polygemm::core {

/// The request of the operand that the kernel takes on that side.
const OperandRequest& side_of(const Request& request, int side);

/// What the operand takes in the caller's memory.
double stored_bytes(const OperandRequest& operand);

/// How many matrices of partial sums the kernel leaves for each one of a block.
std::int64_t sums_matrices(const Scheme& scheme);

/// Makes the scheme's inner request describe one launch of the kernel on a block of these extents.
void describe_product(Scheme& scheme, const Extents& block);

/// It sets the scheme's `kernel_seconds` too.
Cost cost_of(const Request& request, Scheme& scheme);

}  // namespace polygemm::core
