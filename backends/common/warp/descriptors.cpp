#include "backends/common/warp/descriptors.hpp"

namespace polygemm::warp {
namespace {

// All of these constants are Hopper's.

void fit_to_direct_loop(core::KernelDescriptor& row, const BlockShape& shape, int element_bytes) {
  row.tile.per_block = shape.tiles_per_block();
  row.tile.per_processor = shape.tiles_per_block() * shape.per_processor;
  row.sequence.splits = shape.splits;
  row.finishing = {.strip_rows = 1};
  row.feed.gathering_slowdown = element_bytes > 2 ? 1.2 : 2.9;
  // The caches set its pace, unless the instruction is slower still.
  const double least_cycles = element_bytes == 1 ? 140 : element_bytes == 2 ? 61 : 79;
  row.cycles_per_k_tile = std::max(row.cycles_per_k_tile - cycles_per_iteration, least_cycles) *
                          (shape.splits > 1 ? 1.5 : 1);
  row.cycles_per_epilogue = 27 + 98 * (shape.splits - 1);
  row.cycles_per_f64_epilogue = row.cycles_per_epilogue + (element_bytes == 8 ? 0 : 250);
  row.overheads = {.start_cycles = 2200,
                   .step_latency_cycles = 770.0 / shape.splits,
                   .tile_latency_cycles = 190,
                   .cycles_per_unaligned_output = 0.38,
                   .load_cost = 0.46,
                   .memory_cost = 1.15,
                   .missed_share = 0.05};
}

void fit_to_gathering_loop(core::KernelDescriptor& row, const BlockShape& shape,
                           int element_bytes) {
  const double outputs = shape.m * shape.n;
  row.tile.per_processor = shape.per_processor;
  row.feed.gathering_slowdown = 1 + 1.8 / element_bytes;
  row.cycles_per_k_tile *= 1.35;
  row.cycles_per_epilogue = 190 + outputs / 6.6;
  row.cycles_per_f64_epilogue = 190 + outputs / (element_bytes == 8 ? 6.6 : 1);
  row.overheads = {.start_cycles = 1300,
                   .step_latency_cycles = 1230,
                   .tile_latency_cycles = 300,
                   .cycles_per_unaligned_output = 0.14,
                   .load_cost = 0.72,
                   .missed_share = 0.05,
                   .loads_padding = true};
}

}  // namespace

void fit_to_register_staging(core::KernelDescriptor& row, const BlockShape& shape) {
  fit_to_gathering_loop(row, shape, std::max(size_bytes(row.elements.front().element), 1));
  row.feed.gathering_slowdown = 1;
  row.sequence.cut_tile_first = false;
}

core::KernelDescriptor fitted_to_its_loop(core::KernelDescriptor row, const BlockShape& shape) {
  if (!shape.takes_any_operand()) return row;
  row.feed = {.any_strides = true};
  row.sequence.cut_tile_first = false;
  row.extensions = row.extensions.with(core::Extension::split_k, !shape.takes_groups());
  (shape.is_direct() ? fit_to_direct_loop : fit_to_gathering_loop)(
      row, shape, size_bytes(row.elements.front().element));
  return row;
}

}  // namespace polygemm::warp
