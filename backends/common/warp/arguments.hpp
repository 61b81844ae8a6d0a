// The arguments of the warp-level GEMM kernels, and the shape of their thread blocks, on which a
// kernel and its launcher must agree.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "core/base/tiling.hpp"
#include "core/steps/fused_post_ops.hpp"
#include "core/steps/launch.hpp"

namespace polygemm::warp {

/// The bytes of K in every tile. It is a cache line, and also spans the 32 banks of shared memory
/// once.
inline constexpr int tile_k_bytes = 128;
inline constexpr int padded_row_bytes = tile_k_bytes + 16;
inline constexpr int kept_row_bytes = tile_k_bytes / 2 + 16;

inline constexpr int word_bytes = 4;

/// Coordinates are 32-bit, and the last tile reaches past the extent.
inline constexpr std::int64_t largest_extent = (std::int64_t{1} << 31) - 1024;

inline constexpr std::uint32_t tile_band_rows = 8;

/// How a thread block loads its operands.
enum class Access : std::uint8_t {
  usual,     ///< By the vendor's staging, or directly for a tile of one warp.
  gathered,  ///< Through registers, from any strides and alignment.
  grouped,   ///< Like `gathered`, for matrices whose addresses come from lists on the device.
};

struct BlockShape {
  int m;
  int n;
  int warps_m;
  int warps_n;
  int per_processor;  ///< The blocks whose registers must fit one processor together.
  Access access = Access::usual;
  /// The warps of the direct loop that share a tile, and take its tiles of K in turn.
  int splits = 1;
  bool has_stream_k = false;
  /// It is compiled once more for each way in which A and B can be MN-major. Its operands need
  /// be aligned only to words.
  bool takes_mn_major = false;

  /// A tile for one warp goes to the direct loop.
  [[nodiscard]] POLYGEMM_HD constexpr bool is_direct() const { return warps_m * warps_n == 1; }
  [[nodiscard]] POLYGEMM_HD constexpr bool takes_groups() const {
    return access == Access::grouped;
  }
  [[nodiscard]] POLYGEMM_HD constexpr bool takes_any_operand() const {
    return is_direct() || access != Access::usual;
  }
  [[nodiscard]] POLYGEMM_HD constexpr int tiles_per_block() const {
    return is_direct() && splits == 1 ? 4 : 1;
  }
  [[nodiscard]] POLYGEMM_HD constexpr int warps() const {
    return warps_m * warps_n * splits * tiles_per_block();
  }
  /// The shared memory through which the warps that share a tile add their sums.
  [[nodiscard]] POLYGEMM_HD constexpr int split_bytes(int sum_bytes) const {
    return (splits - 1) * m * n * sum_bytes;
  }
};

/// Marks a tile in a table of kernels. Its code grows by a few percent, so only large ones have it.
constexpr BlockShape with_stream_k(BlockShape shape) {
  shape.has_stream_k = true;
  return shape;
}

constexpr BlockShape with_mn_major(BlockShape shape) {
  shape.takes_mn_major = true;
  return shape;
}

/// Emulation needs spans in the kernels of its residues, and in the f64 ones that it falls back on.
POLYGEMM_HD constexpr bool takes_spans(const BlockShape& shape, int element_bytes,
                                       bool has_integer_sums) {
  return !shape.is_direct() && !shape.takes_groups() &&
         (element_bytes == 8 || (element_bytes == 1 && has_integer_sums));
}

/// Whether a kernel has `FusedEpilogue`. The kernels for groups apply post-ops in their own way.
POLYGEMM_HD constexpr bool fuses_post_ops(const BlockShape& shape, int element_bytes) {
  return !shape.takes_groups() && element_bytes < 8;
}

inline constexpr int counters_per_tile = 32;

/// A launch's `core::StreamK`, as the kernel reads it.
struct SharedTiles {
  std::uint32_t first;  ///< The tiles before it are whole.
  std::uint32_t count;
  int parts;
  int first_steps;
  int steps;
  std::uint64_t* counters;
  void* sums;
};

struct ScaledMatrix {
  const std::byte* data;
  std::int64_t batch_stride_bytes;
  std::int64_t row_stride_bytes;
  std::int64_t k_stride_bytes;
  int rows;
  int rows_per_tile;
  bool is_in_chunks;  ///< Its rows are contiguous and aligned to 16 bytes.
  /// The bytes that the whole batch spans if its rows are contiguous, and otherwise zero.
  std::int64_t span_bytes;
};

struct Arguments {
  ScaledMatrix a;
  ScaledMatrix b;
  int depth;  ///< K. For elements narrower than a byte, the bytes that it takes in a stage.
  core::TileGrid<std::uint32_t> grid;
  core::Chiplets chiplets;
  std::uint32_t first_tile;  ///< The launch's first tile, or its first range of groups.
  core::Epilogue epilogue;
  bool needs_double;   ///< Alpha or beta is out of FP32's range.
  bool c_is_like_d;    ///< C has D's element, or is not read.
  bool moves_vectors;  ///< C and D have rows of aligned chunks.
  std::uint8_t
      matrices_per_warp;  ///< More than one for a `MatrixStream`. The grid counts them as one.
  core::BlockScales a_blocks;
  core::BlockScales b_blocks;
  core::Predicate predicate;
  core::Moduli moduli;
  core::SplitK split_k;
  std::uint32_t blocks_per_range;
  core::MatrixLists lists;
  int terms;                   ///< K in terms, whatever the element.
  const std::byte* positions;  ///< The 2:4 positions of a sparse A, in aligned rows.
  std::int64_t positions_row_stride;
  std::int64_t positions_batch_stride;
  core::FusedPostOps post_ops;
  bool has_post_ops;   ///< `post_ops` has more than factors.
  bool is_transposed;  ///< A grouped kernel sets this for a group whose C is column-major.
  SharedTiles shared_tiles;
  core::TileSpans spans;
};

/// Calls `launch` until every tile of the step, or each of its parts, has had a block.
void for_each_launch(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                     core::Chiplets chiplets,
                     const std::function<void(int blocks, const Arguments&)>& launch);

}  // namespace polygemm::warp
