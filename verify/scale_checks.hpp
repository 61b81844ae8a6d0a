// The conformance checks of block scales. conformance.cpp lists them.
#pragma once

#include <vector>

#include "verify/trial.hpp"

namespace polygemm::verify {

/// Every element of a byte or less, with every kind of scale.
std::vector<Format> narrow_formats();

// For each kernel.
void block_scales_in_the_loop(const Subject& subject);
void folded_block_scales(const Subject& subject);
void scales_beyond_the_kernels_range(const Subject& subject);
void the_least_block_scales(const Subject& subject);

// For a device, whose planner chooses the kernels.
void every_stored_format(const Subject& subject);
void every_format_on_the_way_in(const Subject& subject);
void operands_of_two_formats(const Subject& subject);
void zero_blocks(const Subject& subject);
void every_scale_code(const Subject& subject);

}  // namespace polygemm::verify
