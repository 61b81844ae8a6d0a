// Sizes a scheme's blocks of D to fit its workspace.
#pragma once

#include <cstddef>
#include <memory>

#include "core/routes/emulated/scheme.hpp"

namespace polygemm::core {

/// The scheme with the fastest blocks that fit `limit_bytes`, if any do. Neither their size
/// nor Strassen's method changes the result's bits. A scheme takes kilobytes, which a caller's
/// stack may lack.
std::unique_ptr<Scheme> fitted_within(const Request& request, const Scheme& scheme,
                                      std::size_t limit_bytes);

/// The same for the default limit, which is twice the size of A, B and D together. It grows if no
/// block fits that.
std::unique_ptr<Scheme> within_usual_limit(const Request& request, const Scheme& scheme);

}  // namespace polygemm::core
