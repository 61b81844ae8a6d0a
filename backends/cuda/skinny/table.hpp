// The kernels for a few rows of BF16 against weights of 4 or 8 bits, which they widen in registers.
#pragma once

#include <array>
#include <cstddef>

#include "polygemm/format.hpp"

namespace polygemm::skinny {

inline constexpr const char* prefix = "skinny.";

inline constexpr int step_depth = 128;
inline constexpr int atom_rows = 16;

struct Shape {
  int rows;       ///< Of activations in a tile.
  int warp_cols;  ///< The rows of weights that one warp takes.
  int team;       ///< The warps that take the same step of K, and share its activations.
  int teams;
  int slots;  ///< The steps that a team has room for.
  int per_processor = 1;

  [[nodiscard]] constexpr int cols() const { return team * warp_cols; }
  [[nodiscard]] constexpr int warps() const { return team * teams; }
};

struct Instance : Shape {
  const char* name;
  Format weights;

  /// Scales of one byte are multiplied into the weights. FP32 ones would round them, and so are
  /// applied to the sums of each step instead. Only those may be absent.
  [[nodiscard]] constexpr bool folds() const { return weights.scale != ScaleEncoding::f32; }
  /// Weights that are folded come out divided by two to this power. That lets a single BF16
  /// multiply both fix their exponent bias and apply their scale.
  [[nodiscard]] constexpr int lowered_bits() const { return folds() ? 16 : 0; }

  /// These two are for one row of weights in one step.
  [[nodiscard]] constexpr int row_bytes() const {
    return step_depth * size_bits(weights.element) / 8;
  }
  [[nodiscard]] constexpr int scale_bytes() const {
    return folds() ? step_depth / weights.block.depth : sizeof(float);
  }
  [[nodiscard]] constexpr int step_bytes() const {
    return rows * 2 * step_depth + cols() * (row_bytes() + scale_bytes());
  }
  [[nodiscard]] constexpr int shared_bytes() const { return slots * teams * step_bytes(); }
};

inline constexpr auto instances = [] {
  struct Named {
    const char* name;
    Format weights;
  };
  constexpr std::array all_weights{Named{"mxfp4", mxfp4},
                                   Named{"nvfp4", nvfp4},
                                   Named{"i4", i4.per_block(1, step_depth)},
                                   Named{"i8", i8.per_block(1, step_depth)},
                                   Named{"e4m3", e4m3.per_block(1, step_depth)},
                                   Named{"e5m2", e5m2.per_block(1, step_depth)}};
  // The first fit the GPUs that have 99 KiB of shared memory.
  // clang-format off
  constexpr auto for_nibbles = std::to_array<Shape>({
      {8, 32, 1, 8, 3, 2}, {8, 64, 2, 4, 2, 2}, {16, 64, 1, 8, 2}, {16, 64, 2, 6, 2},
      {32, 64, 2, 4, 3}});
  constexpr auto for_bytes = std::to_array<Shape>({
      {8, 32, 1, 8, 2, 2}, {8, 32, 4, 3, 2, 2}, {16, 64, 1, 8, 2}, {16, 32, 4, 3, 3},
      {32, 64, 2, 4, 2}});
  // clang-format on
  std::array<Instance, all_weights.size() * for_bytes.size()> all{};
  std::size_t count = 0;
  for (const auto& [name, weights] : all_weights) {
    for (const Shape& shape : size_bits(weights.element) == 4 ? for_nibbles : for_bytes)
      all[count++] = {shape, name, weights};
  }
  return all;
}();

}  // namespace polygemm::skinny
