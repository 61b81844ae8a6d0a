// The kernels for a few rows of BF16 against 4-bit weights, which they widen in registers.
#pragma once

#include <array>

#include "polygemm/format.hpp"

namespace polygemm::skinny {

inline constexpr int step_depth = 128;
inline constexpr int atom_rows = 16;

/// Weights are widened to their value divided by two to this power. That lets a single BF16
/// multiply both fix their exponent bias and apply their scale.
inline constexpr int lowered_bits = 16;

struct Instance {
  const char* name;
  Format weights;
  int rows;  ///< Rows of activations in a tile.
  int cols;
  int warps;

  /// The bytes of scales for one row in one step.
  [[nodiscard]] constexpr int scale_bytes() const { return step_depth / weights.block.depth; }
  [[nodiscard]] constexpr int step_bytes() const {
    return rows * 2 * step_depth + cols * (step_depth / 2 + scale_bytes());
  }
  [[nodiscard]] constexpr int shared_bytes() const { return 2 * warps * step_bytes(); }
};

/// The narrowest fit the GPUs that have 99 KiB of shared memory.
inline constexpr auto instances = std::to_array<Instance>({
    {"mxfp4", mxfp4, 8, 48, 6},
    {"mxfp4", mxfp4, 8, 64, 16},
    {"mxfp4", mxfp4, 16, 64, 8},
    {"mxfp4", mxfp4, 16, 128, 8},
    {"nvfp4", nvfp4, 8, 48, 6},
    {"nvfp4", nvfp4, 8, 64, 16},
    {"nvfp4", nvfp4, 16, 64, 8},
    {"nvfp4", nvfp4, 16, 128, 8},
});

}  // namespace polygemm::skinny
