// Sizes a scheme's panels to its workspace, and predicts its time.
#pragma once

#include <cstddef>
#include <optional>

#include "core/routes/emulated/scheme.hpp"

namespace polygemm::core {

/// Has the scheme's request describe the kernel's work for a panel of these extents.
void describe_product(Scheme& scheme, const Extents& panel);

/// The scheme with the fastest blocks that fit `limit_bytes`, if any do. Blocks change no bits.
std::optional<Scheme> fitted_within(const Request& request, const Scheme& scheme,
                                    std::size_t limit_bytes);

/// The same within the size of A, B and D, or a little more where that holds no block.
Scheme within_usual_limit(const Request& request, const Scheme& scheme);

}  // namespace polygemm::core
