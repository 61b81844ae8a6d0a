// Adjusts a warp-level kernel's descriptor, and its costs, for the way in which it loads operands.
#include "backends/common/warp/descriptors.hpp"

#include "core/targets/cost_table.hpp"

namespace polygemm::warp {
namespace {

void fit_to_direct_loop(core::KernelDescriptor& row, const BlockShape& shape, int element_bytes) {
  const core::CostTable& costs = core::costs_of(row.architecture).table;
  row.tile.per_block = shape.tiles_per_block();
  row.tile.per_processor = shape.tiles_per_block() * shape.per_processor;
  row.sequence.splits = shape.splits;
  row.finishing = {.strip_rows = 1};
  row.feed.gathering_slowdown =
      costs[element_bytes > 2 ? "direct.wider_strided_slowdown" : "direct.narrow_strided_slowdown"];
  // The caches set its speed, unless the instruction is slower still. It has no barriers.
  const double loading_cycles = costs[element_bytes == 1   ? "direct.8_bit_step_cycles"
                                      : element_bytes == 2 ? "direct.16_bit_step_cycles"
                                                           : "direct.wider_step_cycles"];
  const double instruction_cycles = row.cycles_per_k_tile - costs["warp.cycles_per_iteration"];
  row.cycles_per_k_tile = std::max(instruction_cycles, loading_cycles) *
                          (shape.splits > 1 ? costs["direct.split_slowdown"] : 1);
  row.cycles_per_epilogue = costs["direct.epilogue_cycles"] +
                            costs["direct.epilogue_cycles_per_split"] * (shape.splits - 1);
  row.cycles_per_f64_epilogue =
      row.cycles_per_epilogue + (element_bytes == 8 ? 0 : costs["direct.widening_epilogue_cycles"]);
  row.overheads = {.start_cycles = costs["direct.start_cycles"],
                   .step_latency_cycles = costs["direct.step_latency_cycles"] / shape.splits,
                   .tile_latency_cycles = costs["direct.tile_latency_cycles"],
                   .cycles_per_unaligned_output = costs["direct.cycles_per_unaligned_output"],
                   .load_cost = costs["direct.load_slowdown"],
                   .memory_cost = costs["direct.memory_slowdown"],
                   .missed_share = costs["direct.missed_share"]};
}

void fit_to_gathering_loop(core::KernelDescriptor& row, const BlockShape& shape,
                           int element_bytes) {
  const core::CostTable& costs = core::costs_of(row.architecture).table;
  const double outputs = shape.m * shape.n;
  row.tile.per_processor = shape.per_processor;
  row.feed.gathering_slowdown = 1 + costs["gather.strided_penalty"] / element_bytes;
  row.cycles_per_k_tile *= costs["gather.step_slowdown"];
  row.cycles_per_epilogue =
      costs["gather.epilogue_cycles"] + outputs / costs["gather.outputs_per_cycle"];
  row.cycles_per_f64_epilogue =
      element_bytes == 8
          ? row.cycles_per_epilogue
          : costs["gather.epilogue_cycles"] + outputs * costs["gather.cycles_per_widened_output"];
  row.overheads = {.start_cycles = costs["gather.start_cycles"],
                   .step_latency_cycles = costs["gather.step_latency_cycles"],
                   .tile_latency_cycles = costs["gather.tile_latency_cycles"],
                   .cycles_per_unaligned_output = costs["gather.cycles_per_unaligned_output"],
                   .load_cost = costs["gather.load_slowdown"],
                   .missed_share = costs["gather.missed_share"],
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
