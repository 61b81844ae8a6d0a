// What the launcher tells a Hopper kernel, and the geometry on which both rely.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "backends/common/tiling.hpp"
#include "backends/cuda/wgmma/table.hpp"
#include "core/steps.hpp"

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

/// D leaves through strips: the rows of one warp, one swizzle wide.
inline constexpr int strip_bytes = strip_rows * swizzle_bytes;
inline constexpr int strips_per_warp = 2;

inline constexpr int shared_bytes = 232448;

using Grid = common::TileGrid<std::uint32_t>;

struct Corner {
  int batch;
  int row;
  int col;
};

enum class Store : std::uint8_t {
  by_lanes,    ///< For any layout.
  by_tma,      ///< For aligned rows.
  add_by_tma,  ///< For D += alpha A B in 32 bits, which then needs no loads of C.
};

struct Arguments {
  CUtensorMap a_map;
  CUtensorMap b_map;
  CUtensorMap d_map;  ///< Set unless the lanes store.
  core::Epilogue epilogue;
  Grid grid;  ///< Of clusters: each of its rows is `cluster_m` tiles high.
  int cluster_m;
  int k_tiles;
  int k_tiles_per_strip;  ///< The pace at which held strips leave.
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
  bool finishes_in_double;  ///< FP32 cannot do this epilogue.
  Store store;
  bool loads_c;
  bool c_is_aligned;  ///< Its rows allow vector loads.
  bool prefetches_c;
  core::BlockScales a_blocks;
  core::BlockScales b_blocks;
  core::Gate gate;
  core::Moduli moduli;
  core::Slices slices;
  core::ExactStep last_resort;  ///< Of no elements, if there is none.
};

/// Null if the family has no tile of that width. Each family is compiled in a unit of its own.
template <Family F>
const void* kernel_of(int tile_n);

}  // namespace polygemm::wgmma
