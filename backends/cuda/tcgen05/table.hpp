// The forms of the Blackwell kernel, and how each divides shared memory and tensor memory.
#pragma once

#include <cstdint>

#include "backends/common/warp/arguments.hpp"
#include "core/base/tiling.hpp"

namespace polygemm::tcgen05 {

enum class Kind : std::uint8_t { f16, tf32, i8, f8f6f4, mxf8f6f4, mxf4, mxf4nvf4 };

inline constexpr int tile_m = 128;
inline constexpr int tile_k_bytes = warp::tile_k_bytes;
inline constexpr int steps = 4;
inline constexpr int step_bytes = tile_k_bytes / steps;

inline constexpr int warp_lanes = 32;
/// Warp w can read only the 32 lanes of tensor memory from 32 (w % 4), so the epilogue's warps come
/// first.
inline constexpr int epilogue_warps = tile_m / warp_lanes;
inline constexpr int loading_warp = epilogue_warps;
inline constexpr int issuing_warp = loading_warp + 1;
inline constexpr int block_threads = (issuing_warp + 1) * warp_lanes;

/// The sums leave tensor memory in slabs of this many columns.
inline constexpr int slab_cols = 32;
inline constexpr int strips_bytes = tile_m * slab_cols * 4;

inline constexpr int shared_bytes = 232448;
inline constexpr int barriers_bytes = 256;
inline constexpr int tensor_cols = 512;
inline constexpr int most_stages = 8;

/// A tile of scales has four for each of 128 rows, and takes four columns of tensor memory.
inline constexpr int scale_tile_bytes = 512;
inline constexpr int scale_tile_cols = 4;

/// The scales that one instruction takes for each row. It is also the number of tiles of scales
/// that each operand has in a stage.
POLYGEMM_HD constexpr int scales_per_step(Kind kind) {
  return kind == Kind::mxf4nvf4 ? 4 : kind == Kind::mxf4 ? 2 : kind == Kind::mxf8f6f4 ? 1 : 0;
}

/// Offsets count from the start of the block's shared memory, and columns from that of its tensor
/// memory. A form with scales is 128 wide, since two sets of wider sums would leave them no room.
struct Form {
  Kind kind;
  int tile_n;

  [[nodiscard]] POLYGEMM_HD constexpr int side_scale_bytes() const {
    return scales_per_step(kind) * scale_tile_bytes;
  }
  [[nodiscard]] POLYGEMM_HD constexpr int stage_bytes() const {
    return (tile_m + tile_n) * tile_k_bytes + 2 * side_scale_bytes();
  }
  [[nodiscard]] POLYGEMM_HD constexpr int stages() const {
    return core::lesser((shared_bytes - strips_bytes - barriers_bytes) / stage_bytes(),
                        most_stages);
  }

  [[nodiscard]] POLYGEMM_HD constexpr int codes_offset(int stage, int side) const {
    return strips_bytes + stage * stage_bytes() + side * tile_m * tile_k_bytes;
  }
  [[nodiscard]] POLYGEMM_HD constexpr int scales_offset(int stage, int side) const {
    return codes_offset(stage + 1, 0) - (2 - side) * side_scale_bytes();
  }

  [[nodiscard]] POLYGEMM_HD constexpr int sums_col(int set) const { return set * tile_n; }
  /// Each stage has columns of its own, as a copy is not ordered after an earlier product.
  [[nodiscard]] POLYGEMM_HD constexpr int scales_col(int stage, int side) const {
    return sums_col(2) + (2 * stage + side) * scales_per_step(kind) * scale_tile_cols;
  }
};

}  // namespace polygemm::tcgen05
