// Describes the kernels of this folder to the planner.
#include "backends/descriptors.hpp"

#include <cstdint>
#include <string>
#include <vector>

#include "backends/cuda/generations.hpp"
#include "backends/cuda/mma/table.hpp"
#include "backends/cuda/skinny/table.hpp"
#include "core/base/text.hpp"
#include "core/targets/cost_table.hpp"

namespace polygemm::skinny {
namespace {

/// The order in which the kernel takes K. Each of four lanes holds 32 consecutive terms, and gives
/// an instruction two pairs of terms that are four apart.
std::vector<int> order_of_terms() {
  std::vector<int> order;
  for (int pair = 0; pair < 16; ++pair) {
    for (int lane = 0; lane < 4; ++lane) {
      const int first = 32 * lane + pair / 4 * 8 + pair % 4;
      order.insert(order.end(), {first, first + 4});
    }
  }
  return order;
}

core::ScaleFeed scale_feed_of(const Instance& instance) {
  using Order = core::ScaleFeed::Order;
  return {instance.weights.scale, instance.weights.block.depth,
          instance.folds() ? Order::k_major : Order::any,
          instance.folds() ? instance.scale_bytes() : 1};
}

core::KernelDescriptor descriptor_of(const mma::Generation& generation, int index) {
  const Instance& instance = instances.at(index);
  const core::CostTable& costs = core::costs_of(generation.architecture).table;
  const Element element = instance.weights.element;
  const int cols = instance.cols();
  const std::string tile = core::text(instance.rows, "x", cols);
  const double step_cycles =
      costs[core::text("skinny.", size_bits(element), "bit.", tile, ".step_cycles")] +
      (instance.folds() ? costs["skinny.folding_cycles_per_col"] * cols : 0);
  const double epilogue_cycles = instance.rows * cols / costs["skinny.outputs_per_cycle"];
  return {
      .name = core::text(prefix, instance.name, ".", tile, ".", generation.suffix()),
      .backend = "cuda",
      .architecture = generation.architecture,
      .instruction = "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32",
      .evidence = generation.evidence,
      .elements = {{element, name(element)}},
      .feed = {.alignment_bytes = core::chunk_bytes},
      .tile = {.m = instance.rows,
               .n = cols,
               .k = step_depth,
               .per_processor = instance.per_processor},
      .arithmetic = core::arithmetic_of(generation.architecture, Element::bf16),
      .sequence = {.order = order_of_terms(),
                   .promote_terms = instance.folds() ? 0 : step_depth,
                   .splits = instance.teams,
                   .lowered_bits = instance.lowered_bits()},
      .epilogue_rounding = {.strip_rows = instance.rows,
                            .row_step = instance.warps() * mma::lanes / cols,
                            .writes_f16 = false},
      .largest_extent = std::int64_t{1} << 29,
      .cycles_per_k_tile = step_cycles,
      .cycles_per_epilogue = epilogue_cycles,
      .cycles_per_f64_epilogue = epilogue_cycles,
      .variant = index,
      .scales = scale_feed_of(instance),
      .kind = core::KernelKind::weight_only,
      .first_element = {Element::bf16, "bf16"},
      .extensions = core::Extensions()
                        .with(core::Extension::split_k)
                        .with(core::Extension::post_ops)
                        .with(core::Extension::balanced_tiles),
      .overheads = {.tile_latency_cycles = costs["skinny.tile_latency_cycles"],
                    .memory_cost = costs["skinny.memory_slowdown"]},
  };
}

}  // namespace

void append_descriptors(std::vector<core::KernelDescriptor>& descriptors) {
  for (const mma::Generation& generation : mma::generations) {
    for (int index = 0; index < std::ssize(instances); ++index) {
      const Instance& instance = instances.at(index);
      if (mma::reaches::from_ampere.has(generation.sm) &&
          instance.shared_bytes() <= generation.shared_bytes)
        descriptors.push_back(descriptor_of(generation, index));
    }
  }
}

}  // namespace polygemm::skinny
