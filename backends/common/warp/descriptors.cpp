// Adjusts a warp-level kernel's descriptor, and its costs, for the way in which it loads operands.
#include "backends/common/warp/descriptors.hpp"

#include "core/targets/cost_table.hpp"

namespace polygemm::warp {
namespace {

void fit_to_direct_loop(core::KernelDescriptor& descriptor, const BlockShape& shape,
                        int element_bytes) {
  const core::CostTable& costs = core::costs_of(descriptor.architecture).table;
  descriptor.tile.per_block = shape.tiles_per_block();
  descriptor.tile.per_processor = shape.tiles_per_block() * shape.per_processor;
  descriptor.sequence.splits = shape.splits;
  descriptor.epilogue_rounding = {.strip_rows = 1};
  descriptor.feed.gathering_slowdown =
      costs[element_bytes > 2 ? "direct.wider_strided_slowdown" : "direct.narrow_strided_slowdown"];
  // The caches set its speed, unless the instruction is slower still. It has no barriers.
  const double loading_cycles = costs[element_bytes == 1   ? "direct.8_bit_step_cycles"
                                      : element_bytes == 2 ? "direct.16_bit_step_cycles"
                                                           : "direct.wider_step_cycles"];
  const double instruction_cycles =
      descriptor.cycles_per_k_tile - costs["warp.cycles_per_iteration"];
  descriptor.cycles_per_k_tile = std::max(instruction_cycles, loading_cycles) *
                                 (shape.splits > 1 ? costs["direct.split_slowdown"] : 1);
  descriptor.cycles_per_epilogue = costs["direct.epilogue_cycles"] +
                                   costs["direct.epilogue_cycles_per_split"] * (shape.splits - 1);
  descriptor.cycles_per_f64_epilogue =
      descriptor.cycles_per_epilogue +
      (element_bytes == 8 ? 0 : costs["direct.widening_epilogue_cycles"]);
  descriptor.overheads = {
      .start_cycles = costs["direct.start_cycles"],
      .step_latency_cycles = costs["direct.step_latency_cycles"] / shape.splits,
      .tile_latency_cycles = costs["direct.tile_latency_cycles"],
      .cycles_per_unaligned_output = costs["direct.cycles_per_unaligned_output"],
      .load_cost = costs["direct.load_slowdown"],
      .memory_cost = costs["direct.memory_slowdown"],
      .missed_share = costs["direct.missed_share"]};
}

void fit_to_gathering_loop(core::KernelDescriptor& descriptor, const BlockShape& shape,
                           int element_bytes) {
  const core::CostTable& costs = core::costs_of(descriptor.architecture).table;
  const double outputs = shape.m * shape.n;
  descriptor.tile.per_processor = shape.per_processor;
  descriptor.feed.gathering_slowdown = 1 + costs["gather.strided_penalty"] / element_bytes;
  descriptor.cycles_per_k_tile *= costs["gather.step_slowdown"];
  descriptor.cycles_per_epilogue =
      costs["gather.epilogue_cycles"] + outputs / costs["gather.outputs_per_cycle"];
  descriptor.cycles_per_f64_epilogue =
      element_bytes == 8
          ? descriptor.cycles_per_epilogue
          : costs["gather.epilogue_cycles"] + outputs * costs["gather.cycles_per_widened_output"];
  descriptor.overheads = {
      .start_cycles = costs["gather.start_cycles"],
      .step_latency_cycles = costs["gather.step_latency_cycles"],
      .tile_latency_cycles = costs["gather.tile_latency_cycles"],
      .cycles_per_unaligned_output = costs["gather.cycles_per_unaligned_output"],
      .load_cost = costs["gather.load_slowdown"],
      .missed_share = costs["gather.missed_share"],
      .loads_padding = true};
}

}  // namespace

void add_stream_k_costs(core::KernelDescriptor& descriptor) {
  const core::CostTable& costs = core::costs_of(descriptor.architecture).table;
  const double bytes =
      descriptor.tile.m * descriptor.tile.n * size_bytes(descriptor.arithmetic.accumulator);
  descriptor.overheads.part_store_cycles =
      costs["warp.part_store_latency_cycles"] + costs["warp.part_store_cycles_per_byte"] * bytes;
  descriptor.overheads.part_load_cycles =
      costs["warp.part_load_latency_cycles"] + costs["warp.part_load_cycles_per_byte"] * bytes;
}

void fit_to_register_staging(core::KernelDescriptor& descriptor, const BlockShape& shape) {
  fit_to_gathering_loop(descriptor, shape,
                        std::max(size_bytes(descriptor.elements.front().element), 1));
  descriptor.feed.gathering_slowdown = 1;
  descriptor.sequence.cut_tile_first = false;
}

core::KernelDescriptor fitted_to_its_loop(core::KernelDescriptor descriptor,
                                          const BlockShape& shape) {
  if (!shape.takes_any_operand()) return descriptor;
  descriptor.feed = {.any_strides = true};
  descriptor.sequence.cut_tile_first = false;
  descriptor.extensions =
      descriptor.extensions.with(core::Extension::split_k, !shape.takes_groups());
  (shape.is_direct() ? fit_to_direct_loop : fit_to_gathering_loop)(
      descriptor, shape, size_bytes(descriptor.elements.front().element));
  return descriptor;
}

}  // namespace polygemm::warp
