// The kernel of a `TriangleStep`.
//
// A group of 32 lanes holds a few whole columns of B in registers, with lane l on the rows l, l +
// 32 and so on. For each column of A, the lane on the diagonal hands its row of B to the others,
// and each updates its rows below. A solve takes A's columns from the first on. A product takes
// them from the last, so that each row is handed out before anything is added to it.
//
// A passes through shared memory in *slabs* of columns, and each is loaded during the one before.
#pragma once

#include "backends/common/routines/lanes.hpp"
#include "backends/common/routines/table.hpp"
#include "core/base/layout.hpp"
#include "core/steps/portable/routine_elements.hpp"

namespace polygemm::routines {

template <Element E, bool Solves>
class Triangle {
  using Value = core::EntryOf<E>;
  using Access = core::TriangleAccess<Value>;
  static constexpr int side = core::most_triangle_side;
  static constexpr int bands = side / group_lanes;  ///< The rows of a lane.
  static constexpr int cols = cols_per_group(E);
  static constexpr int slab_cols = size_bytes(E) == 16 ? 16 : 32;
  static constexpr int slabs = side / slab_cols;
  static constexpr int loads_per_band = group_lanes * slab_cols / block_threads;

 public:
  using Step = core::TriangleStep;
  /// The padding spreads a row over the banks.
  static constexpr int shared_bytes = slab_cols * (side + 1) * size_bytes(E);

  static POLYGEMM_DEVICE void run(const Step& step, simt::Shared shared) {
    const std::int64_t across = core::ceil_div(step.b.cols, triangle_cols(E));
    POLYGEMM_UNROLL_BY(1)
    for (std::int64_t index = simt::block_index(); index < step.b.batch * across;
         index += simt::block_count()) {
      const std::int64_t batch = step.b.batch == 1 ? 0 : index / across;
      Triangle(step, batch, shared)
          .run_columns((index - batch * across) * triangle_cols(E) +
                       simt::thread_index() / group_lanes * cols);
    }
  }

 private:
  POLYGEMM_DEVICE Triangle(const Step& step, std::int64_t batch, simt::Shared shared)
      : step_(step), access_{step, batch}, shared_(shared) {}

  POLYGEMM_DEVICE void run_columns(std::int64_t first_col) {
    const auto for_each_own = [&](const auto& body) {
      POLYGEMM_UNROLL
      for (int index = 0; index < bands * cols; ++index) {
        const int row = index / cols * group_lanes + lane_;
        const std::int64_t col = first_col + index % cols;
        if (row < access_.side() && col < step_.b.cols)
          body(x_[index / cols][index % cols], access_.offset_in_b(row, col));
      }
    };
    for_each_own(
        [&](Value& value, std::int64_t offset) { value = Value::load(step_.b.data, offset); });
    const int last = (access_.side() - 1) / slab_cols;
    load(Solves ? 0 : last);
    POLYGEMM_UNROLL
    for (int index = 0; index < bands * cols; ++index)
      x_[index / cols][index % cols] = x_[index / cols][index % cols].scaled(step_.alpha);
    POLYGEMM_UNROLL
    for (int turn = 0; turn < slabs; ++turn) {
      const int slab = Solves ? turn : slabs - 1 - turn;
      if (slab > last) continue;
      write(slab);
      simt::barrier();
      if (Solves ? slab < last : slab > 0) load(Solves ? slab + 1 : slab - 1);
      if (first_col - simt::lane() / group_lanes * cols < step_.b.cols) apply(slab);
      simt::barrier();
    }
    for_each_own([&](Value& value, std::int64_t offset) { value.store(step_.b.data, offset); });
  }

  struct Place {
    int row;
    int col;  ///< Within the slab.
  };

  [[nodiscard]] POLYGEMM_DEVICE Place place_of(int band, int turn) const {
    const int index = simt::thread_index() + turn * block_threads;
    return goes_down_ ? Place{band * group_lanes + index % group_lanes, index / group_lanes}
                      : Place{band * group_lanes + index / slab_cols, index % slab_cols};
  }
  static POLYGEMM_DEVICE int offset_of(Place place) {
    return (place.col * (side + 1) + place.row) * size_bytes(E);
  }
  static POLYGEMM_DEVICE int band_of(int slab) { return slab * slab_cols / group_lanes; }

  POLYGEMM_DEVICE void load(int slab) {
    POLYGEMM_UNROLL
    for (int index = 0; index < bands * loads_per_band; ++index) {
      const Place place = place_of(index / loads_per_band, index % loads_per_band);
      if (index / loads_per_band >= band_of(slab))
        held_[index] = access_.a(place.row, slab * slab_cols + place.col);
    }
  }

  POLYGEMM_DEVICE void write(int slab) const {
    POLYGEMM_UNROLL
    for (int index = 0; index < bands * loads_per_band; ++index) {
      if (index / loads_per_band < band_of(slab)) continue;
      store_entry(shared_, offset_of(place_of(index / loads_per_band, index % loads_per_band)),
                  held_[index].conjugate(step_.conjugates));
    }
  }

  POLYGEMM_DEVICE void apply(int slab) {
    const int band = band_of(slab);
    const int first_lane = slab * slab_cols % group_lanes;
    const int count = core::lesser(access_.side() - slab * slab_cols, slab_cols);
    // Only the lanes on the slab's diagonal use theirs.
    const auto diagonal = load_entry<Value>(
        shared_,
        offset_of({band * group_lanes + first_lane + lane_ % slab_cols, lane_ % slab_cols}));
    const core::Reciprocal<Value> reciprocal(diagonal);
    POLYGEMM_UNROLL_BY(1)
    for (int turn = 0; turn < count; ++turn) {
      const int col = Solves ? turn : count - 1 - turn;
      const int giver = first_lane + col;
      const bool scales = lane_ == giver && !step_.is_unit;
      Value known[cols];
      POLYGEMM_UNROLL
      for (int index = 0; index < cols; ++index) {
        Value& own = x_[band][index];
        if (Solves && scales) own = reciprocal.times(own);
        known[index] = shuffle_xor(own, lane_ ^ giver);
        if (!Solves && scales) own = own * diagonal;
      }
      POLYGEMM_UNROLL
      for (int below = 0; below < bands; ++below) {
        if (below < band) continue;
        const auto stored =
            load_entry<Value>(shared_, offset_of({below * group_lanes + lane_, col}));
        POLYGEMM_UNROLL
        for (int index = 0; index < cols; ++index) {
          if (below > band || lane_ > giver)
            x_[below][index] = x_[below][index].plus(Solves ? -stored : stored, known[index]);
        }
      }
    }
  }

  const Step& step_;
  Access access_;
  simt::Shared shared_;
  int lane_ = simt::thread_index() % group_lanes;
  bool goes_down_ = core::runs_down_columns(step_.a);
  Value x_[bands][cols] = {};
  Value held_[bands * loads_per_band] = {};
};

}  // namespace polygemm::routines
