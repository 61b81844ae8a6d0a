// The roles that fill the ring: one thread for A and B, and three warps for their block scales.
#pragma once

#include <cstdint>

#include "backends/cuda/wgmma/ring.cuh"
#include "core/steps/arguments.hpp"

namespace polygemm::wgmma {

/// The loads that fill each stage of one tile.
template <class C>
class TileLoads {
 public:
  __device__ __forceinline__ TileLoads(const typename C::Arguments& arguments, Corner corner)
      : arguments_(arguments),
        corner_(corner),
        a_rows_(rows_inside(arguments.epilogue.d.rows, corner.row, arguments.schedule.tile_rows)),
        b_rows_(rows_inside(arguments.epilogue.d.cols, corner.col, C::tile_n)) {
    if (C::may_be_mn_major && arguments.a_is_mn_major) a_rows_ = in_whole_boxes(a_rows_);
    if (C::may_be_mn_major && arguments.b_is_mn_major) b_rows_ = in_whole_boxes(b_rows_);
  }

  template <bool IsLone>
  __device__ __forceinline__ void fill(const Ring<C>& ring, int k) const {
    if constexpr (C::is_sparse) {
      arrive_expecting(ring.full(),
                       a_rows_ * kept_row_bytes + position_bytes + b_rows_ * tile_k_bytes);
      load_kept(ring, k);
    } else {
      arrive_expecting(ring.full(), (a_rows_ + b_rows_) * tile_k_bytes);
      load_a(ring, k);
    }
    if constexpr (IsLone) {
      // A lone tile's block loads the other block's share of B too, and multicasts neither.
#pragma unroll 1
      for (int share = 1; share >= 0; --share) load_b(ring, k, share, 1);
    } else {
      load_b(ring, k, rank_in_cluster(arguments_.schedule), arguments_.schedule.cluster_m);
    }
  }

 private:
  static __device__ int rows_inside(std::int64_t extent, int first, int most) {
    return max(min(static_cast<int>(extent) - first, most), 0);
  }
  static __device__ int in_whole_boxes(int rows) { return (rows + box_side - 1) & -box_side; }

  __device__ __forceinline__ void load_a(const Ring<C>& ring, int k) const {
    const OperandMaps& maps = arguments_.a_maps;
    const int batch = arguments_.a_is_batched ? corner_.batch : 0;
    if (C::may_be_mn_major && arguments_.a_is_mn_major) {
#pragma unroll 1
      for (int row = 0; row < a_rows_; row += box_side) {
        load_box(ring.a() + row * tile_k_bytes, maps.whole, {corner_.row + row, k, batch},
                 ring.full(), arguments_.policy);
      }
    } else if (a_rows_ > 0) {
      load_box(ring.a(), maps.from(corner_.row), {k, corner_.row, batch}, ring.full(),
               arguments_.policy);
    }
  }

  /// Stale positions could be invalid, so those beyond the edge are loaded too, as zeros.
  __device__ __forceinline__ void load_kept(const Ring<C>& ring, int k) const {
    const int batch = arguments_.a_is_batched ? corner_.batch : 0;
    if (a_rows_ > 0) {
      load_box(ring.a(), arguments_.a_maps.from(corner_.row), {k / 2, corner_.row, batch},
               ring.full(), arguments_.policy);
    }
    load_box(ring.positions(), arguments_.positions_map,
             {k / core::positions_span & -position_row_bytes, corner_.row,
              arguments_.positions_are_batched ? corner_.batch : 0},
             ring.full(), CachePolicy::usual);
  }

  /// Clusters have one or two blocks, so the second share starts halfway.
  __device__ __forceinline__ void load_b(const Ring<C>& ring, int k, int share, int blocks) const {
    const OperandMaps& maps = arguments_.b_maps;
    const int batch = arguments_.b_is_batched ? corner_.batch : 0;
    if (C::may_be_mn_major && arguments_.b_is_mn_major) {
      const int first_k = share * box_side / 2;
#pragma unroll 1
      for (int row = 0; row < b_rows_; row += box_side) {
        load_box(ring.b() + (row + first_k) * tile_k_bytes, maps.whole,
                 {corner_.col + row, k + first_k, batch}, ring.full(), arguments_.policy, blocks);
      }
      return;
    }
    const int first_row = share * C::tile_n / 2;
    if (first_row >= b_rows_) return;
    load_box(ring.b() + first_row * swizzle_bytes, maps.from(corner_.col + first_row),
             {k, corner_.col + first_row, batch}, ring.full(), arguments_.policy, blocks);
  }

  const typename C::Arguments& arguments_;
  Corner corner_;
  int a_rows_;
  int b_rows_;
};

template <class C>
__device__ __forceinline__ void produce(const typename C::Arguments& arguments, Ring<C> ring) {
  const bool has_spans = C::reduces && core::are_in_force(arguments.spans);
  for (std::uint32_t item = first_item(arguments.schedule); item < arguments.schedule.items;
       item = next_item<C>(arguments.schedule, item)) {
    const Grid::Tile tile = tile_of<C>(arguments.schedule, item);
    const Steps steps = has_spans ? steps_in_span<C>(arguments, tile)
                                  : Steps{skipped_k_tiles<C>(arguments.schedule, item),
                                          k_tiles_of<C>(arguments.schedule, item)};
    Corner corner = corner_of<C>(arguments.schedule, tile);
    auto [batch, first] = arguments.split_k.of_matrix(corner.batch);
    corner.batch = static_cast<int>(batch);
    const TileLoads<C> loads(arguments, corner);
    first += steps.first * C::tile_k;
    const int end = first + steps.count * C::tile_k;
    // This loop sets the pace of narrow tiles, so each kind of tile has one without a choice in it.
    const auto fill_stages = [&]<bool IsLone>(int k) {
#pragma unroll 1
      for (; k != end; k += C::tile_k, ring.advance()) {
        ring.wait_until_empty();
        loads.template fill<IsLone>(ring, k);
      }
    };
    if (tile.is_lone) {
      fill_stages.template operator()<true>(first);
    } else {
      fill_stages.template operator()<false>(first);
    }
  }
  for (int stage = 0; stage < arguments.stages.count; ++stage, ring.advance())
    ring.wait_until_empty();
}

/// The address of the first scale of the operand's `row`. Rows beyond the edge repeat the last one.
__device__ __forceinline__ const float* first_scale(const core::BlockScales& scales, int batch,
                                                    int row, std::int64_t rows) {
  const unsigned inside = min(row, static_cast<int>(rows) - 1);
  const unsigned height = scales.block.rows;
  return static_cast<const float*>(scales.data) + batch * scales.batch_stride +
         (height == Block::whole ? 0 : inside / height) * scales.row_stride;
}

/// Copies `Count` scales of one operand into each stage, from slot `first_slot` on, a warp's width
/// apart. Each slot serves `Rows` rows of the operand.
template <class C, bool OfA, int Count, int Rows>
__device__ __forceinline__ void copy_scales(const Arguments& arguments, Ring<C> ring,
                                            int first_slot) {
  const core::BlockScales& scales = OfA ? arguments.a_blocks : arguments.b_blocks;
  const Matrix& d = arguments.epilogue.d;
  for (std::uint32_t item = first_item(arguments.schedule); item < arguments.schedule.items;
       item = next_item<C>(arguments.schedule, item)) {
    const Corner corner = corner_of<C>(arguments.schedule, item);
    const float* from[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const int row = (OfA ? corner.row : corner.col) + (first_slot + i * warp_lanes) * Rows;
      from[i] = first_scale(scales, corner.batch, row, OfA ? d.rows : d.cols);
    }
#pragma unroll 1
    for (int left = arguments.schedule.k_tiles; left > 0; --left, ring.advance()) {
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
    copy_scales<C, false, core::ceil_div(C::b_scales, warp_lanes), C::tile_n / C::b_scales>(
        arguments, ring, own_lane);
  }
}

}  // namespace polygemm::wgmma
