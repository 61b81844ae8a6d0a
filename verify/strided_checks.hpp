// The conformance checks of the strided kernels, which take only their own element, real or
// complex, and choose their tile for each product.
#pragma once

#include <span>

#include "verify/conformance.hpp"

namespace polygemm::verify {

std::span<const Check> strided_checks();

/// A trial in the kernel's own elements, with complex factors if they are. Its extents shrink to
/// what the kernel can take, or what makes sense for its tile.
Trial strided_trial(const KernelInfo& kernel, std::int64_t m, std::int64_t n, std::int64_t k);

}  // namespace polygemm::verify
