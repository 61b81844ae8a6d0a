// The order in which the splits of K are added. A kernel that adds its own must keep it too.
#pragma once

namespace polygemm::core {

/// This many totals take the splits in turn, and are then added in order. Up to this many splits
/// are therefore simply added in order, and a GPU can load more than that side by side.
inline constexpr int split_totals = 32;

}  // namespace polygemm::core
