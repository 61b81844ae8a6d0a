// A warp as the team that finds the shift of one row.
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/pieces.hpp"
#include "backends/common/simt.hpp"
#include "core/steps/sweeps/row_shifts.hpp"

namespace polygemm::common {

struct WarpTeam {
  static constexpr int size = simt::lanes;
  static POLYGEMM_DEVICE int member() { return simt::lane(); }
  static POLYGEMM_DEVICE int largest(int own) {
    POLYGEMM_UNROLL
    for (int distance = size / 2; distance > 0; distance /= 2) {
      const std::uint32_t other = simt::shuffle_xor(static_cast<std::uint32_t>(own), distance);
      own = greater(own, static_cast<int>(other));
    }
    return own;
  }
};

POLYGEMM_DEVICE void shift_rows_by_warps(const core::ShiftRowsStep& step) {
  if (!holds(step.predicate)) return;
  constexpr int warps = pass_threads / simt::lanes;
  const std::int64_t items = items_of(step);
  POLYGEMM_UNROLL_BY(1)
  for (std::int64_t index = std::int64_t{simt::block_index()} * warps + simt::warp(); index < items;
       index += std::int64_t{simt::block_count()} * warps)
    shift_item<WarpTeam>(step, index);
}

}  // namespace polygemm::common
