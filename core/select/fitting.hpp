// Fits a strided kernel to a product: which operand comes first, the tile, and the splits of K.
#pragma once

#include <optional>

#include "core/select/candidate.hpp"
#include "core/select/obstacle.hpp"

namespace polygemm::core {

/// Whether A and B are stored in the kernel's own elements, and are used as they are.
bool has_own_operands(const Request& request, const KernelDescriptor& kernel);

/// Checks that the kernel can take the request's matrices in place, and sets their feeds.
std::optional<Obstacle> feed_strided(const Request& request, Candidate& candidate);

/// Sets the fit, orientation, depth of a split and cost that are predicted to be fastest, among
/// those whose partial sums fit `most_bytes`. The fit stays empty if the product is too large.
void fit_strided(const Request& request, Candidate& candidate, double most_bytes);

}  // namespace polygemm::core
