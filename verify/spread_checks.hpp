// The conformance checks of block scales that spread far within a row, or lie far from one.
// conformance.cpp lists them.
#pragma once

#include "verify/trial.hpp"

namespace polygemm::verify {

// For a device, whose planner chooses the kernels.
void scales_that_spread(const Subject& subject);
void long_rows_of_spread_scales(const Subject& subject);
void shifted_rows_against_wide_numbers(const Subject& subject);

}  // namespace polygemm::verify
