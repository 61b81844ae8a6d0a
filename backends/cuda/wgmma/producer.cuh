// The roles that fill the ring: one thread for A and B, and three warps for their block scales.
#pragma once

#include <cstdint>

#include "backends/cuda/wgmma/ring.cuh"

namespace polygemm::wgmma {

template <class C>
__device__ __forceinline__ void load_stage(const Arguments& arguments, const Ring<C>& ring,
                                           Corner corner, int k) {
  const int a_batch = arguments.a_is_batched ? corner.batch : 0;
  const int b_batch = arguments.b_is_batched ? corner.batch : 0;
  const int blocks = arguments.cluster_m;
  // Clusters have one or two blocks, so the second one's share starts halfway.
  const int rank = rank_in_cluster(arguments);
  arrive_expecting(ring.full(), C::stage_bytes);

  if (C::may_be_mn_major && arguments.a_is_mn_major) {
#pragma unroll
    for (int box = 0; box < tile_m / box_side; ++box) {
      load_box(ring.a() + box * box_bytes, arguments.a_map,
               {corner.row + box * box_side, k, a_batch}, ring.full());
    }
  } else {
    load_box(ring.a(), arguments.a_map, {k, corner.row, a_batch}, ring.full());
  }

  if (C::may_be_mn_major && arguments.b_is_mn_major) {
    const int first_k = rank * box_side / 2;
#pragma unroll
    for (int box = 0; box < C::tile_n / box_side; ++box) {
      share_box(ring.b() + box * box_bytes + first_k * swizzle_bytes, arguments.b_map,
                {corner.col + box * box_side, k + first_k, b_batch}, ring.full(), blocks);
    }
  } else {
    const int first_row = rank * C::tile_n / 2;
    share_box(ring.b() + first_row * swizzle_bytes, arguments.b_map,
              {k, corner.col + first_row, b_batch}, ring.full(), blocks);
  }
}

template <class C>
__device__ __forceinline__ void produce(const Arguments& arguments, Ring<C> ring) {
  for (std::uint32_t index = first_tile(arguments); index < arguments.grid.count();
       index += tile_step(arguments)) {
    Corner corner = corner_of<C>(arguments, index);
    const auto [batch, first] = arguments.slices.of_matrix(corner.batch);
    corner.batch = static_cast<int>(batch);
    const int end = first + arguments.k_tiles * C::tile_k;
#pragma unroll 1
    for (int k = first; k != end; k += C::tile_k, ring.advance()) {
      ring.wait_until_empty();
      load_stage(arguments, ring, corner, k);
    }
  }
  for (int stage = 0; stage < C::stages; ++stage, ring.advance()) ring.wait_until_empty();
}

/// Of the first scale of panel row `row`. Rows past the edge repeat the last one.
__device__ __forceinline__ const float* first_scale(const core::BlockScales& scales, int batch,
                                                    int row, std::int64_t rows) {
  const unsigned inside = min(row, static_cast<int>(rows) - 1);
  const unsigned height = scales.block.rows;
  return static_cast<const float*>(scales.data) + batch * scales.batch_stride +
         (height == Block::whole ? 0 : inside / height) * scales.row_stride;
}

/// Copies `Count` scales of one side into each stage, from slot `first_slot` on, a warp's width
/// apart. Each slot serves `Rows` rows of the panel.
template <class C, bool OfA, int Count, int Rows>
__device__ __forceinline__ void copy_scales(const Arguments& arguments, Ring<C> ring,
                                            int first_slot) {
  const core::BlockScales& scales = OfA ? arguments.a_blocks : arguments.b_blocks;
  const Matrix& d = arguments.epilogue.d;
  for (std::uint32_t index = first_tile(arguments); index < arguments.grid.count();
       index += tile_step(arguments)) {
    const Corner corner = corner_of<C>(arguments, index);
    const float* from[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const int row = (OfA ? corner.row : corner.col) + (first_slot + i * warp_lanes) * Rows;
      from[i] = first_scale(scales, corner.batch, row, OfA ? d.rows : d.cols);
    }
#pragma unroll 1
    for (int left = arguments.k_tiles; left > 0; --left, ring.advance()) {
      ring.wait_until_empty();
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        const int slot = (OfA ? 0 : tile_m) + first_slot + i * warp_lanes;
        copy_word(ring.scales() + slot * sizeof(float), from[i]);
        from[i] += scales.col_stride;
      }
      arrive_after_copies(ring.full());
    }
  }
  wait_for_copies();
}

/// `thread` counts from the second warp.
template <class C>
__device__ __forceinline__ void produce_scales(const Arguments& arguments, Ring<C> ring,
                                               int thread) {
  constexpr int a_threads = 2 * warp_lanes;
  const int own_lane = thread % warp_lanes;
  if (thread < a_threads) {
    copy_scales<C, true, tile_m / a_threads, 1>(arguments, ring,
                                                thread / warp_lanes * (tile_m / 2) + own_lane);
  } else if (own_lane < C::b_scales) {
    copy_scales<C, false, common::ceil_div(C::b_scales, warp_lanes), C::tile_n / C::b_scales>(
        arguments, ring, own_lane);
  }
}

}  // namespace polygemm::wgmma
