// Checks at the ends of the range of numbers: scales far from one, and subnormal elements. Their
// products are drawn from a seed, and allow only the exact result.
#pragma once

#include "verify/trial.hpp"

namespace polygemm::verify {

/// Draws scales from the whole range of their encodings, and elements, an alpha and an output with
/// which the result is in range.
Trial with_extreme_scales(const Format& a, const Format& b, unsigned seed);

/// The first blocks have scales whose product overflows, but their large elements never meet.
Trial with_large_scales_apart(const Format& a, const Format& b);

/// The two halves of K have sums far beyond FP32's range, which cancel exactly.
Trial with_large_terms_that_cancel(const Format& a, const Format& b);

/// One element of A or of B is a subnormal `element`, and makes a whole line of the result. The
/// operands are stored as `stored`, and rounded if that is another element.
Trial with_one_subnormal(Element element, Element stored, unsigned seed);

// For a `Check`.

void extreme_block_scales(const Subject& subject);
void lone_subnormals(const Subject& subject);

}  // namespace polygemm::verify
