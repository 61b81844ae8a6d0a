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

}  // namespace

void append_descriptors(std::vector<core::KernelDescriptor>& descriptors) {
  for (const mma::Generation& generation : mma::generations) {
    const core::CostTable& costs = core::costs_of(generation.architecture).table;
    for (int index = 0; index < std::ssize(instances); ++index) {
      const Instance& instance = instances.at(index);
      if (!mma::reaches::from_ampere.has(generation.sm) ||
          instance.shared_bytes() > generation.shared_bytes)
        continue;
      const int depth = instance.weights.block.depth;
      const std::string tile = core::text(instance.rows, "x", instance.cols);
      const double step_cycles = costs[core::text("skinny.", tile, ".step_cycles")];
      const double epilogue_cycles = costs["skinny.epilogue_cycles"];
      descriptors.push_back({
          .name = core::text("skinny.", instance.name, ".", tile, ".", generation.suffix()),
          .backend = "cuda",
          .architecture = generation.architecture,
          .instruction = "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32",
          .evidence = generation.evidence,
          .elements = {{Element::e2m1, "e2m1"}},
          .feed = {.alignment_bytes = core::chunk_bytes},
          .tile = {instance.rows, instance.cols, step_depth},
          .arithmetic = core::arithmetic_of(generation.architecture, Element::bf16),
          .sequence = {.order = order_of_terms(),
                       .splits = instance.warps,
                       .lowered_bits = lowered_bits},
          .epilogue_rounding = {.strip_rows = instance.rows,
                                .row_step = instance.warps * mma::lanes / instance.cols,
                                .writes_f16 = false},
          .largest_extent = std::int64_t{1} << 29,
          .cycles_per_k_tile = step_cycles,
          .cycles_per_epilogue = epilogue_cycles,
          .cycles_per_f64_epilogue = epilogue_cycles,
          .variant = index,
          .scales = {instance.weights.scale, depth, core::ScaleFeed::Order::k_major,
                     instance.scale_bytes()},
          .kind = core::KernelKind::weight_only,
          .first_element = {Element::bf16, "bf16"},
      });
    }
  }
}

}  // namespace polygemm::skinny
