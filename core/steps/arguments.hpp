// What the arguments of all kernels and steps are made of. Every operand is rows x K here, so B
// appears transposed and one set of routines serves both sides. A stride of zero repeats data.
#pragma once

#include <cstdint>

#include "polygemm/format.hpp"
#include "polygemm/matrix.hpp"
#include "polygemm/operand.hpp"

namespace polygemm::core {

/// One FP32 scale per panel row; all ones when `data` is null.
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

/// Scale (b, i, j) serves `block.rows` rows from row i * block.rows, and so on. All ones when
/// `data` is null.
struct BlockScales {
  const void* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 0;
  std::int64_t batch_stride = 0;
  Block block;
  ScaleEncoding encoding = ScaleEncoding::none;
  std::int8_t exponent_offset = 0;  ///< Each is multiplied by this power of two.
};

/// Lets the device choose between routes without the host waiting for it. A pack that finds its
/// route unfit sets the word to the call's `token` plus the level of the next. Any other value
/// means level zero, so the word needs no clearing as long as no token is used twice.
struct Predicate {
  static constexpr std::uint64_t levels = 4;

  const std::uint64_t* word = nullptr;  ///< Always open when null.
  std::uint64_t token = 0;
  std::uint32_t level = 0;  ///< At which it is open.
};

/// Numbers in any format.
struct Source {
  ScaledMatrix panel;
  BlockScales blocks{};
  Rotation rotation{};  ///< Applied as they are read.
  bool rotates_back = false;
};

/// Where the scales of a grid lie: in tiles, each of which holds `tile_cols` along K together.
struct ScaleTiling {
  int tile_rows = 1;  ///< Rows 32 apart are neighbours in a tile.
  int tile_cols = 1;
};

inline constexpr ScaleTiling blackwell_tiling{128, 4};

/// The neighbours along K of which two are kept.
inline constexpr int sparse_group = 4;
/// The neighbours whose positions share a byte.
inline constexpr int positions_span = 2 * sparse_group;

}  // namespace polygemm::core
