#include "backends/common/warp/instances.hpp"

namespace polygemm::warp {
namespace {

void fit_to_direct_loop(core::KernelRow& row, const BlockShape& shape, int element_bytes) {
  row.tile.per_block = shape.warps();
  row.tile.per_processor = shape.warps() * shape.per_processor;
  row.finishing = {.strip_rows = 1};
  // The caches set its pace, unless the instruction is slower still.
  row.cycles_per_k_tile = std::max(row.cycles_per_k_tile - cycles_per_iteration, 90.0);
  row.cycles_per_epilogue = 50;
  row.cycles_per_f64_epilogue = element_bytes == 8 ? 50 : 300;
}

}  // namespace

core::KernelRow fitted_to_its_loop(core::KernelRow row, const BlockShape& shape) {
  if (!shape.is_direct() && !shape.takes_groups) return row;
  const int element_bytes = size_bytes(row.elements.front().element);
  row.feed = {.any_strides = true, .gathering_slowdown = 1 + 4.0 / element_bytes};
  row.sequence.cut_tile_first = false;
  row.takes_slices = !shape.takes_groups;
  row.latency_cycles = 1400;
  if (shape.is_direct()) {
    fit_to_direct_loop(row, shape, element_bytes);
  } else {
    // A guess at what it costs to stage through registers, on no schedule.
    row.cycles_per_k_tile *= 1.5;
    row.tile.per_processor = shape.per_processor;
  }
  return row;
}

}  // namespace polygemm::warp
