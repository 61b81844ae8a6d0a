// Sizes a scheme's panels to its workspace, and predicts its time.
#pragma once

#include <cstddef>
#include <optional>

#include "core/routes/emulated/scheme.hpp"

namespace polygemm::core {

/// Has the scheme's request describe the kernel's work for a panel of these extents.
void describe_product(Scheme& scheme, const Extents& panel);

/// The route with the fastest panels that fit `limit_bytes`, if any do.
std::optional<Candidate> within(const Request& request, const Scheme& scheme,
                                std::size_t limit_bytes);

/// The same within the size of A, B and D, or a little more where that holds no panel.
Candidate within_usual_limit(const Request& request, const Scheme& scheme);

/// A route of the same bits that needs at most half the workspace, if there is one.
std::optional<Candidate> with_smaller_panels(const Request& request, const Candidate& route);

/// Gives `route` what its guard falls back on.
void attach_fallback(Candidate& route, const Candidate& fallback);

}  // namespace polygemm::core
