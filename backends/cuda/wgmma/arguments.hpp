// What the launcher tells a Hopper kernel, and the geometry on which both rely.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "backends/cuda/cache_policy.hpp"
#include "backends/cuda/operand_maps.hpp"
#include "backends/cuda/wgmma/schedule.hpp"
#include "backends/cuda/wgmma/table.hpp"
#include "core/steps/fused_post_ops.hpp"
#include "core/steps/multiply.hpp"

namespace polygemm::wgmma {

inline constexpr int warp_lanes = 32;
inline constexpr int warpgroup_threads = 128;
inline constexpr int consumers = 2;
inline constexpr int block_threads = (1 + consumers) * warpgroup_threads;
inline constexpr int consumer_rows = tile_m / consumers;

inline constexpr int swizzle_bytes = 128;
inline constexpr int swizzle_rows = 8;

/// An MN-major tile is a row of square boxes, one swizzle wide.
inline constexpr int box_side = 64;
inline constexpr int box_bytes = box_side * swizzle_bytes;

/// In a stage, a sparse A is its rows of kept values, and then a chunk of positions for each row.
/// With 16-bit elements two stages get the same chunk, because TMA loads no less than 16 bytes.
inline constexpr int kept_row_bytes = tile_k_bytes / 2;
inline constexpr int kept_bytes = tile_m * kept_row_bytes;
inline constexpr int position_row_bytes = tma_alignment_bytes;
inline constexpr int position_bytes = tile_m * position_row_bytes;

/// D is stored through *strips* of shared memory: the rows of one warp, one swizzle wide.
inline constexpr int strip_bytes = strip_rows * swizzle_bytes;
inline constexpr int strips_per_warp = 2;

inline constexpr int shared_bytes = 232448;
inline constexpr int most_stages = 16;
inline constexpr int barrier_bytes = 8;
inline constexpr int consumer_strips_bytes =
    consumer_rows / strip_rows * strips_per_warp * strip_bytes;

/// A stage has a slot for the scale of each row of A, and then these for B.
constexpr int b_scales_of(Family family, int tile_n) {
  return scaling_of(family) == Scaling::rows ? tile_n : tile_n / instruction_n(family, tile_n);
}
constexpr int scale_bytes_of(Family family, int tile_n) {
  return scaling_of(family) == Scaling::none ? 0
                                             : (tile_m + b_scales_of(family, tile_n) + 1) / 2 * 8;
}

enum class Store : std::uint8_t {
  by_lanes,    ///< For any layout.
  by_tma,      ///< For aligned rows, in D and in any C.
  add_by_tma,  ///< For D += alpha A B in 32 bits, which then needs no loads of C.
};

/// How the ring divides its memory. The fewer rows a tile has, the more stages are in flight.
struct Stages {
  int count;
  int bytes;
  int a_bytes;
};

struct Arguments {
  cuda::OperandMaps a_maps;
  cuda::OperandMaps b_maps;
  CUtensorMap d_map;         ///< Unused with `Store::by_lanes`.
  cuda::CachePolicy policy;  ///< For both operands.
  core::Epilogue epilogue;
  Schedule schedule;
  int busy_consumers;  ///< One, if no tile has rows for the second.
  Stages stages;
  int lead_stages;        ///< The stages by which the first consumer ends a tile before the second.
  int k_tiles_per_strip;  ///< One held strip of D is stored after each so many tiles of K.
  int d_element_bytes;
  float alpha;
  float beta;
  std::uint32_t wrapped_alpha;  ///< For an i32 output.
  std::uint32_t wrapped_beta;
  Element a_element;
  Element b_element;
  bool a_is_mn_major;
  bool b_is_mn_major;
  bool a_is_batched;
  bool b_is_batched;
  bool has_one_factor;      ///< One factor scales all of D, which TMA stores with no C to load.
  bool is_unscaled;         ///< Like `has_one_factor`, and the factor is one.
  bool is_plain;            ///< Like `is_unscaled`, but for the row scales.
  bool finishes_in_double;  ///< FP32 cannot do this epilogue.
  Store store;
  bool loads_c;
  bool prefetches_c;
  core::FusedPostOps post_ops;
  core::BlockScales a_blocks;
  core::BlockScales b_blocks;
  core::Predicate predicate;
  core::Predicate has_row_scales;
  core::Moduli moduli;
  core::TileSpans spans;
  core::SplitK split_k;
  core::ExactStep last_resort;  ///< Its D is empty if there is no last resort.
};

/// A dense kernel's launch copies only the `Arguments` base.
struct SparseArguments : Arguments {
  CUtensorMap positions_map;
  bool positions_are_batched;
};

/// The family must be one of the unit's, and have a tile of that width.
template <int Unit>
const void* kernel_in(Family family, int tile_n, bool is_fused);

}  // namespace polygemm::wgmma
