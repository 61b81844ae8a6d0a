// Keeps a NaN or an infinity in the result, where rounding an operand on its way in would lose it.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

/// Call this before a product. It throws if D is `i32` and such a number would be lost, since an
/// integer cannot show it.
void require_finite_for_integers(const Placement& placement, const Problem& problem,
                                 const Request& request);

/// Call this after a product. It fills with NaN each row and column of a floating-point D that such
/// a number contributes to.
void mark_product(const Placement& placement, const Problem& problem, const Request& request);

/// Adds the plan's steps for whichever of those two functions applies.
void describe_finite_checks(const Request& request, Plan& plan);

}  // namespace polygemm::core
