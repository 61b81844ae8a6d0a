// `combine_element` for a GPU, with many loads in flight: of several elements where the slices are
// few, and of many slices where each lane has one element.
#pragma once

#include "backends/common/combine.hpp"
#include "backends/common/passes/table.hpp"
#include "backends/common/passes/walk.hpp"

namespace polygemm::common {

using LaneTotals = double[most_combined_per_lane];

template <class Sum, int PerLane, int AtOnce>
POLYGEMM_DEVICE void add_slices(const core::CombineStep& step, const Piece& piece,
                                LaneTotals& results) {
  TotalOf<Sum> totals[PerLane] = {};
  const Sum* next =
      static_cast<const Sum*>(step.sums.data) + offset_of(step.sums, piece.at(simt::lane()));
  POLYGEMM_UNROLL_BY(1)
  for (auto left = static_cast<int>(step.count); left > 0; left -= AtOnce) {
    Sum sums[AtOnce][PerLane];
    POLYGEMM_UNROLL
    for (int slice = 0; slice < AtOnce; ++slice, next += slice_stride(step)) {
      POLYGEMM_UNROLL
      for (int own = 0; own < PerLane; ++own) {
        const bool is_inside = slice < left && own * simt::lanes + simt::lane() < piece.length;
        sums[slice][own] = is_inside ? load_global<Sum>(next, own * simt::lanes) : 0;
      }
    }
    // A total is never a negative zero, so the padding changes none.
    POLYGEMM_UNROLL
    for (int index = 0; index < AtOnce * PerLane; ++index)
      totals[index % PerLane] += sums[index / PerLane][index % PerLane];
  }
  POLYGEMM_UNROLL
  for (int own = 0; own < PerLane; ++own) results[own] = static_cast<double>(totals[own]);
}

POLYGEMM_DEVICE void finish_totals(const core::Epilogue& epilogue, const Piece& piece,
                                   LaneTotals& totals) {
  POLYGEMM_UNROLL_BY(1)
  for (int offset = simt::lane(); offset < piece.length; offset += simt::lanes) {
    finish_total(epilogue, piece.at(offset), totals[0]);
    // Registers cannot be indexed.
    POLYGEMM_UNROLL
    for (int own = 1; own < most_combined_per_lane; ++own) totals[own - 1] = totals[own];
  }
}

POLYGEMM_DEVICE void combine(const core::CombineStep& step, const Pieces& pieces) {
  if (!is_open(step.gate)) return;
  for_each_piece(pieces, [&](const Piece& piece) {
    LaneTotals totals = {};
    with_sum_type(step, [&](auto zero) {
      if (pieces.piece_length == simt::lanes) {
        add_slices<decltype(zero), 1, 16>(step, piece, totals);
      } else {
        add_slices<decltype(zero), most_combined_per_lane, 4>(step, piece, totals);
      }
    });
    // Restating the elements as constants folds the codec away.
    const auto finishes_as = [&](Element element) {
      core::Epilogue epilogue = step.epilogue;
      if (epilogue.d.element != element || (epilogue.beta != 0 && epilogue.c.element != element))
        return false;
      epilogue.c.element = epilogue.d.element = element;
      finish_totals(epilogue, piece, totals);
      return true;
    };
    if (finishes_as(Element::bf16) || finishes_as(Element::f32) || finishes_as(Element::f64))
      return;
    finish_totals(step.epilogue, piece, totals);
  });
}

}  // namespace polygemm::common
