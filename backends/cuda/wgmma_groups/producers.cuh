// The roles that fetch what a job needs: its operands, their block scales, and its factors.
#pragma once

#include <cstdint>

#include "backends/cuda/simt.cuh"
#include "backends/cuda/wgmma_groups/memory.cuh"
#include "core/steps/portable/group_elements.hpp"

namespace polygemm::wgmma::listed {

/// The loads of one operand of one job.
class SideLoads {
 public:
  __device__ SideLoads(const Side& side, const CUtensorMap& map)
      : map_(map),
        first_byte_(side.own_first * tile_k_bytes),
        rows_(side.own_rows),
        receivers_(side.receivers),
        is_mn_major_(side.load == Load::mn_major) {}

  __device__ __forceinline__ void start(SharedAddress tile, int k, SharedAddress full) const {
    if (!is_mn_major_) {
      if (rows_ > 0) load_box(tile + first_byte_, map_, {k, 0, 0}, full, policy, receivers_);
      return;
    }
#pragma unroll 1
    for (int row = 0; row < rows_; row += box_side) {
      load_box(tile + first_byte_ + row * tile_k_bytes, map_, {row, k, 0}, full, policy,
               receivers_);
    }
  }

 private:
  /// It must be a constant. Given one from memory, ptxas 13.0 loaded it under a stale predicate,
  /// which left TMA with whatever an earlier kernel had in those registers.
  static constexpr CachePolicy policy = CachePolicy::usual;

  const CUtensorMap& map_;
  int first_byte_;
  int rows_;
  int receivers_;
  bool is_mn_major_;
};

/// It asks for the next job a few steps before it ends this one. That is early enough to hide the
/// scheduler's work, and late enough that neighbouring items start at about the same time.
template <int ElementBytes>
__device__ __forceinline__ void produce_operands(const Arguments& arguments) {
  constexpr int notice_steps = 8;
  Turn stage;
  for_each_job([&](const Job& job, Turn turn) {
    if (lane() != 0) return;
    const CUtensorMap* const maps = maps_of(arguments, turn);
    const SideLoads a(job.sides[0], maps[0]);
    const SideLoads b(job.sides[1], maps[1]);
    const int bytes = job.sides[0].arriving_bytes + job.sides[1].arriving_bytes;
    const int steps = job.steps;
    const int asks_at = max(steps - notice_steps, 0);
#pragma unroll 1
    for (int step = 0;; ++step, stage.advance()) {
      arrive_in_block(address_of(memory().wanted), 0, step == asks_at);
      if (step == steps) break;
      stage.wait_for_last_lap(memory().empty);
      const SharedAddress full = stage.barrier(memory().full);
      const int k = step * (tile_k_bytes / ElementBytes);
      arrive_expecting(full, bytes);
      b.start(stage.stage() + a_bytes, k, full);
      a.start(stage.stage(), k, full);
    }
  });
  if (lane() != 0) return;
  for (int slot = 0; slot < slots; ++slot, stage.advance()) stage.wait_for_last_lap(memory().empty);
}

static __device__ const float scale_of_one = 1;

/// The scales of one side of a job.
class SideScales {
 public:
  __device__ __forceinline__ SideScales(const ScaleSource& source, const Job& job, int which)
      : side_(job.sides[which]) {
    // Without terms there is nothing to scale, and the scales need not exist.
    if (!source.is_used() || side_.rows == 0 || job.depth == 0) return;
    const core::BlockScales& strided = source.strided;
    if (source.listed.list != nullptr) {
      grid_ = core::scales_of_group(source.listed, job.index);
      height_ = source.listed.block.rows;
    } else {
      grid_ = {static_cast<const float*>(strided.data) + job.index * strided.batch_stride,
               strided.row_stride, strided.col_stride};
      height_ = strided.block.rows;
    }
  }

  /// The first scale of a row of the tile. Rows beyond the edge repeat the last one.
  __device__ const float* first_of(int row) const {
    const unsigned inside = side_.first + min(row, side_.rows - 1);
    return grid_.data + (height_ == Block::whole ? 0 : inside / height_) * grid_.row_stride;
  }
  __device__ std::int64_t k_stride() const { return grid_.col_stride; }

 private:
  const Side& side_;
  Strided<const float> grid_{&scale_of_one, 0, 0};
  unsigned height_ = Block::whole;
};

/// Copies into each stage a scale for each row of A, and one for each half of B's columns.
__device__ __forceinline__ void produce_block_scales(const Arguments& arguments) {
  constexpr int rows_per_lane = tile_m / warp_lanes;
  Turn stage;
  for_each_job([&](const Job& job, Turn /*turn*/) {
    const SideScales a(arguments.block_scales[0], job, 0);
    const float* of_rows[rows_per_lane];
#pragma unroll
    for (int i = 0; i < rows_per_lane; ++i) of_rows[i] = a.first_of(lane() + i * warp_lanes);
    const SideScales b(arguments.block_scales[1], job, 1);
    const float* of_cols = b.first_of(lane() % 2 * half_n);
#pragma unroll 1
    for (int left = job.steps; left > 0; --left, stage.advance()) {
      stage.wait_for_last_lap(memory().empty);
      const SharedAddress own = address_of(memory().stage_scales[stage.slot()][lane()]);
#pragma unroll
      for (int i = 0; i < rows_per_lane; ++i) {
        copy_word(own + i * warp_lanes * sizeof(float), of_rows[i]);
        of_rows[i] += a.k_stride();
      }
      if (lane() < 2) copy_word(own + tile_m * sizeof(float), of_cols);
      of_cols += b.k_stride();
      arrive_after_copies(stage.barrier(memory().full));
    }
  });
  wait_for_copies();
}

/// The least and the largest magnitude of some scales, with NaN above infinity.
struct Extremes {
  float least;
  float most;
};

template <int Count>
__device__ __forceinline__ Extremes copy_row_scales(const SideScales& scales, float* to) {
  std::uint32_t least = ~0U;
  std::uint32_t most = 0;
#pragma unroll 4
  for (int row = lane(); row < Count; row += warp_lanes) {
    const float scale = *scales.first_of(row);
    to[row] = scale;
    least = min(least, __float_as_uint(fabsf(scale)));
    most = max(most, __float_as_uint(fabsf(scale)));
  }
  return {__uint_as_float(__reduce_min_sync(all_lanes, least)),
          __uint_as_float(__reduce_max_sync(all_lanes, most))};
}

/// Fetches the scales per row or tensor while the tile is multiplied, and decides for the whole
/// tile whether FP32 can finish it.
__device__ __forceinline__ void produce_factors(const Arguments& arguments) {
  for_each_job([&](const Job& job, Turn turn) {
    Factors& factors = memory().factors[turn.slot()];
    const Extremes rows =
        copy_row_scales<tile_m>(SideScales(arguments.row_scales[0], job, 0), factors.scales);
    const Extremes cols = copy_row_scales<tile_n>(SideScales(arguments.row_scales[1], job, 1),
                                                  factors.scales + tile_m);
    const core::Epilogue& epilogue = job.epilogue;
    const auto alpha = static_cast<float>(epilogue.alpha);
    const auto fits = [&](float row, float col) {
      return core::is_normal(alpha * row) && core::is_normal(alpha * row * col);
    };
    const bool c_suits =
        epilogue.beta == 0 || (epilogue.c.element == epilogue.d.element &&
                               (epilogue.d.cols == 1 || epilogue.c.col_stride == 1));
    if (lane() == 0) {
      factors.need_double = !fits(rows.least, cols.least) || !fits(rows.most, cols.most) ||
                            !core::factors_fit_f32(epilogue) || !c_suits ||
                            epilogue.d.element == Element::f64 ||
                            arguments.post_ops.has_more_than_factors();
      factors.differ_by_column = arguments.row_scales[1].is_used();
    }
    turn.arrive_as_warp(memory().factored);
  });
}

}  // namespace polygemm::wgmma::listed
