// The search for each block's largest magnitude, from which the quantiser takes its scale.
#pragma once

#include <cstdint>
#include <functional>

#include "core/steps/conversion_steps.hpp"
#include "core/steps/portable/access.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::host {

/// Receives the position of a block, counted in blocks, and the `magnitude_key` of its largest
/// number.
using FoundLargest = std::function<void(core::Position block, std::uint64_t key)>;

/// Reads the source once, along its contiguous axis, and calls `found` from any of the threads.
/// A NaN or an infinity counts as zero, unless the search `counts_non_finite`.
void find_largest(const Queue& queue, const core::Source& source, Block block,
                  bool counts_non_finite, const FoundLargest& found);

}  // namespace polygemm::host
