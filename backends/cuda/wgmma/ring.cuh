// What the roles of the Hopper kernel share: its sizes, its ring of stages and their steps of K.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "backends/cuda/async.cuh"
#include "backends/cuda/wgmma/arguments.hpp"
#include "backends/cuda/wgmma/schedule.cuh"
#include "core/steps/portable/spans.hpp"
#include "core/steps/splitting.hpp"

namespace polygemm::wgmma {

using namespace cuda;

/// A fused epilogue gets kernels of its own. As a mere branch, it would cost the others registers.
/// For integers it is the reduction to residues, and otherwise the post-ops.
template <Family F, int TileN, bool Fused>
struct Config {
  static constexpr bool reduces = Fused && takes_integers(F);
  static constexpr bool has_post_ops = Fused && !reduces;
  static constexpr Family family = F;
  static constexpr int tile_n = TileN;
  static constexpr bool is_sparse = wgmma::is_sparse(F);
  using Arguments = std::conditional_t<is_sparse, SparseArguments, wgmma::Arguments>;
  static constexpr int a_row_bytes = is_sparse ? kept_row_bytes : tile_k_bytes;
  static constexpr bool streams = wgmma::streams(F, TileN) && !reduces;
  static constexpr bool promotes = wgmma::promotes(F);
  static constexpr bool takes_parts = parts_of(F) > 0;
  static constexpr core::Splitting splitting = core::splitting_into(parts_of(F));
  static constexpr bool takes_turns = promotes && !takes_parts;
  static constexpr Scaling scaling = scaling_of(F);
  static constexpr int instruction_width = instruction_n(F, TileN);
  static constexpr bool may_be_mn_major = element_bytes(F) == 2 && !promotes;
  static constexpr int tile_k = tile_k_bytes / element_bytes(F);

  static constexpr int b_scales = b_scales_of(F, TileN);
  static constexpr int scale_bytes = scale_bytes_of(F, TileN);
  static constexpr int scale_threads =
      scaling == Scaling::none ? 0 : 2 * warp_lanes + std::min(b_scales, warp_lanes);

  /// The strips of D that wait in registers: those of a 32-bit tile that shared memory cannot take,
  /// as far as the registers allow.
  static constexpr int spare_strips = [] {
    if (is_wide(TileN)) return Fused ? 1 : 2;
    if (TileN > 128 && promotes) return Fused ? 0 : 1;
    // Integer products are the fastest that usually have a 32-bit D, so they gain most.
    return F == Family::int8 && TileN == 256 ? 5 : 4;
  }();
  static constexpr int held_strips =
      takes_parts || reduces ? 0 : std::min(TileN / warp_lanes - strips_per_warp, spare_strips);

  static constexpr int producer_registers = scaling == Scaling::rows ? 40 : 24;
  static constexpr int consumer_registers = scaling == Scaling::rows ? 232 : 240;
};

/// A position in the ring of stages, and the parity of the lap.
template <class C>
class Ring {
 public:
  __device__ Ring(const Arguments& arguments, SharedAddress shared)
      : stages_(arguments.stages),
        base_(shared + arguments.busy_consumers * consumer_strips_bytes),
        barriers_(shared + shared_bytes - 2 * most_stages * barrier_bytes) {}

  __device__ std::uint32_t offset_bytes() const { return stage_ * stages_.bytes; }
  __device__ SharedAddress a() const { return base_ + offset_bytes(); }
  __device__ SharedAddress b() const { return a() + stages_.a_bytes; }
  __device__ SharedAddress positions() const { return a() + kept_bytes; }
  __device__ SharedAddress full() const { return barriers_ + stage_ * barrier_bytes; }
  __device__ SharedAddress empty() const { return full() + most_stages * barrier_bytes; }
  __device__ SharedAddress scales() const { return barriers_ - (stage_ + 1) * C::scale_bytes; }

  __device__ void wait_until_full() const { wait_for_phase(full(), parity_); }
  /// Passes at once on the first lap.
  __device__ void wait_until_empty() const { wait_for_phase(empty(), parity_ ^ 1); }

  __device__ void advance() {
    if (++stage_ == stages_.count) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

 private:
  const Stages& stages_;
  SharedAddress base_;
  SharedAddress barriers_;
  std::uint32_t stage_ = 0;
  std::uint32_t parity_ = 0;
};

/// Some tiles of K.
struct Steps {
  int first;
  int count;
};

/// The steps that an item takes where the `TileSpans` are in force. They may be none. The blocks of
/// a cluster must take as many as each other, so lone tiles, whose spans differ, take all.
template <class C>
__device__ __forceinline__ Steps steps_in_span(const Arguments& arguments, const Grid::Tile& tile) {
  if (tile.is_lone) return {0, arguments.schedule.k_tiles};
  const Corner corner = corner_of<C>(arguments.schedule, tile);
  const core::Span span = core::span_at(arguments.spans, corner.batch, corner.row, corner.col);
  if (span.is_empty()) return {0, 0};
  const int first = span.first / C::tile_k;
  // The lead of one consumer over the other needs more steps than there are stages.
  const int count =
      min(max(core::ceil_div(span.end, C::tile_k) - first, arguments.stages.count + 1),
          arguments.schedule.k_tiles);
  return {min(first, arguments.schedule.k_tiles - count), count};
}

}  // namespace polygemm::wgmma
