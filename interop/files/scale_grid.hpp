// Matches the shape of a tensor of scales with the blocks that it may be for.
#pragma once

#include <vector>

#include "interop/files/marks.hpp"
#include "interop/files/tensor.hpp"

namespace polygemm::inline files {

/// The shape that the scales of `values` have in that format.
Extents scales_shape(const Extents& values, const Format& format);

/// Gives `scales` the extents that are `needed`, if it differs only by extents of one, or serves a
/// whole batch.
bool fit_scales(Tensor& scales, const Extents& needed);

/// What unpacked values with such scales may be, the likeliest first. A block that could be either
/// of two sizes is left out, unless the marks state it.
std::vector<Format> likely_formats(const Tensor& values, ScaleEncoding encoding,
                                   const Marks& marks);

}  // namespace polygemm::inline files
