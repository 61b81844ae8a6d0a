// Keeps a NaN or an infinity in the result, where rounding an operand on its way in would lose it.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

/// Before a product. Throws if D is `i32`, which could not show such a number.
void require_finite_for_integers(const Placement& placement, const Problem& problem,
                                 const Request& request);

/// After a product. Fills with NaN the rows and columns of a floating-point D that one meets.
void mark_product(const Placement& placement, const Problem& problem, const Request& request);

/// The steps of whichever of those two applies.
void describe_finite_checks(const Request& request, Plan& plan);

}  // namespace polygemm::core
