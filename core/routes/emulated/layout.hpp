// Sizes a scheme's blocks of D to fit its workspace, and predicts its time.
#pragma once

#include <cstddef>
#include <memory>

#include "core/routes/emulated/scheme.hpp"

namespace polygemm::core {

/// Makes the scheme's inner request describe the kernel's work on a block of these extents.
void describe_product(Scheme& scheme, const Extents& block);

/// The scheme with the fastest blocks that fit `limit_bytes`, if any do. The size of the blocks
/// does not change the result's bits. A scheme takes kilobytes, which a caller's stack may lack.
std::unique_ptr<Scheme> fitted_within(const Request& request, const Scheme& scheme,
                                      std::size_t limit_bytes);

/// The same for the default limit, which is twice the size of A, B and D together. It grows if no
/// block fits that.
std::unique_ptr<Scheme> within_usual_limit(const Request& request, const Scheme& scheme);

}  // namespace polygemm::core
