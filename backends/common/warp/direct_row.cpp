#include "backends/common/warp/instances.hpp"

namespace polygemm::warp {

core::KernelRow made_direct(core::KernelRow row, const BlockShape& shape) {
  const int element_bytes = size_bytes(row.elements.front().element);
  row.feed = {.any_strides = true, .gathering_slowdown = 1 + 4.0 / element_bytes};
  row.tile.per_block = shape.warps();
  row.tile.per_processor = shape.warps() * shape.per_processor;
  row.sequence.cut_tile_first = false;
  row.finishing = {.strip_rows = 1};
  // The caches set its pace, unless the instruction is slower still.
  row.cycles_per_k_tile = std::max(row.cycles_per_k_tile - cycles_per_iteration, 90.0);
  row.cycles_per_epilogue = 50;
  row.cycles_per_f64_epilogue = element_bytes == 8 ? 50 : 300;
  row.latency_cycles = 1400;
  return row;
}

}  // namespace polygemm::warp
