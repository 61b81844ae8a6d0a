// The types that the arguments of all kernels and steps are built from. Every operand is rows x K
// here, so B appears transposed and one set of routines serves both sides. A stride of zero repeats
// data.
#pragma once

#include <cstdint>

#include "polygemm/format.hpp"
#include "polygemm/matrix.hpp"
#include "polygemm/operand.hpp"

namespace polygemm::core {

/// One FP32 scale for each row of an operand; all ones when `data` is null.
struct RowScales {
  const float* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t batch_stride = 0;

  [[nodiscard]] bool is_uniform() const { return row_stride == 0 && batch_stride == 0; }
};

struct ScaledMatrix {
  ConstMatrix values;
  RowScales scales;
};

/// A grid of scales. Scale (b, i, j) covers `block.rows` rows from row i * block.rows, and
/// `block.depth` terms from term j * block.depth, of matrix b. All ones when `data` is null.
struct BlockScales {
  const void* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 0;
  std::int64_t batch_stride = 0;
  Block block;
  ScaleEncoding encoding = ScaleEncoding::none;
  std::int8_t exponent_offset = 0;  ///< Each is multiplied by this power of two.
};

/// Makes a step conditional on a word in device memory, so that the device can choose between a
/// route and its fallbacks without the host waiting for it. A step runs only if the word's level
/// equals its own. A check that rejects the data sets the word to the call's `token` plus the level
/// of the next fallback. Any other value means level zero, so the word needs no clearing as long as
/// no token is used twice.
struct Predicate {
  static constexpr std::uint64_t levels = 4;

  const std::uint64_t* word = nullptr;  ///< The step always runs if this is null.
  std::uint64_t token = 0;
  std::uint32_t level = 0;  ///< The level at which the step runs.
};

/// An operand in any format, as a conversion reads it: elements, scales and rotation.
struct Source {
  ScaledMatrix matrix;
  BlockScales blocks{};
  Rotation rotation{};  ///< Applied to the numbers as they are read.
  bool rotates_back = false;
};

/// The layout of a grid of scales that is stored in tiles. Within a tile, the `tile_cols` scales of
/// one row are contiguous.
struct ScaleTiling {
  int tile_rows = 1;  ///< Rows 32 apart are neighbours in a tile.
  int tile_cols = 1;
};

inline constexpr ScaleTiling blackwell_tiling{128, 4};

/// 2:4 sparsity keeps two out of each group of this many consecutive elements along K.
inline constexpr int sparse_group = 4;
/// The number of elements whose 2:4 positions share one byte.
inline constexpr int positions_span = 2 * sparse_group;

}  // namespace polygemm::core
