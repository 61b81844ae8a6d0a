// Fills a stage by TMA, which pads every edge with zeros. Each warp loads its share of the rows of
// A as one box, and of B as another. Padding is slow, so a box that lies wholly beyond the last row
// is left out: the sums that it would feed are never stored.
#pragma once

#include <cstdint>

#include "backends/common/warp/geometry.hpp"
#include "backends/cuda/async.cuh"
#include "backends/cuda/mma/multiply.hpp"

namespace polygemm::mma {

template <class Geometry>
class BoxCopies {
  static constexpr int a_rows = Geometry::tile_m / Geometry::warps;
  static constexpr int b_rows = Geometry::tile_n / Geometry::warps;

 public:
  using Arguments = BoxArguments;
  static constexpr int count = 1;
  static constexpr int arrivals = Geometry::warps;

  POLYGEMM_DEVICE BoxCopies(const Arguments& arguments, const warp::BlockTile& tile)
      : arguments_(arguments), tile_(tile), warp_(simt::same_in_warp(simt::warp())) {}

  static POLYGEMM_DEVICE void publish_barriers() { cuda::fence_before_tma(); }

  POLYGEMM_DEVICE void copy_first(simt::Shared shared, std::uint32_t full) {
    copy(0, shared.address_of(0), full);
  }

  /// Past the end of K the barrier still completes, as the last iteration waits for it.
  POLYGEMM_DEVICE void copy(int /*index*/, std::uint32_t stage, std::uint32_t full) {
    const bool loads_a = k_ < tile_.depth && warp_ * a_rows < tile_.a.count;
    const bool loads_b = k_ < tile_.depth && warp_ * b_rows < tile_.b.count;
    if (cuda::is_elected()) {
      cuda::arrive_expecting(full, ((loads_a ? a_rows : 0) + (loads_b ? b_rows : 0)) * row_bytes());
      if (loads_a) load(arguments_.a_boxes, tile_.a, a_rows, stage, full);
      if (loads_b) {
        load(arguments_.b_boxes, tile_.b, b_rows, stage + Geometry::tile_m * warp::tile_k_bytes,
             full);
      }
    }
    k_ += Geometry::tile_k;
  }

  /// A barrier alone does not keep TMA from overwriting a stage whose last reads are in flight.
  static POLYGEMM_DEVICE void finish_reading() { cuda::fence_before_tma(); }

  static POLYGEMM_DEVICE void finish() {}

 private:
  /// A barrier counts the packed bytes that were read, and not the bytes that they are unpacked to.
  static POLYGEMM_DEVICE constexpr int row_bytes() {
    if constexpr (requires { Geometry::Atom::loaded_row_bytes; }) {
      return Geometry::Atom::loaded_row_bytes;
    } else {
      return warp::tile_k_bytes;
    }
  }

  POLYGEMM_DEVICE void load(const Boxes& boxes, const warp::TileRows& rows, int box_rows,
                            std::uint32_t to, std::uint32_t full) const {
    cuda::load_box(to + warp_ * box_rows * warp::tile_k_bytes, boxes.map,
                   {tile_.split.first + k_, rows.first + warp_ * box_rows,
                    boxes.is_batched ? static_cast<int>(tile_.split.batch) : 0},
                   full, arguments_.policy);
  }

  const Arguments& arguments_;
  const warp::BlockTile& tile_;
  int warp_;
  int k_ = 0;
};

}  // namespace polygemm::mma
