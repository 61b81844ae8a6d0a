// Describes the shallow kernels to the planner.
#include <algorithm>

#include "backends/common/passes/table.hpp"
#include "backends/common/warp/arguments.hpp"
#include "backends/descriptors.hpp"
#include "core/base/text.hpp"
#include "core/targets/cost_table.hpp"

namespace polygemm::common {

void append_shallow_descriptors(const FmaTarget& target,
                                std::vector<core::KernelDescriptor>& descriptors) {
  const core::CostTable& costs = core::costs_of(target.architecture).table;
  const core::Overheads overheads{.start_cycles = costs["shallow.start_cycles"],
                                  .step_latency_cycles = costs["shallow.step_latency_cycles"],
                                  .tile_latency_cycles = costs["shallow.tile_latency_cycles"],
                                  .load_cost = 0,
                                  .missed_share = costs["shallow.missed_share"]};
  const double epilogue_cycles = costs["shallow.epilogue_cycles"];
  const double cycles_per_widened_output = costs["shallow.cycles_per_widened_output"];
  for (const Pass& pass : passes) {
    if (pass.kind != Pass::Kind::shallow) continue;
    const Element input = pass.reader.from;
    const bool is_double = input == Element::f64;
    const double outputs = shallow_rows(input) * shallow_cols;
    const double loading_cycles =
        costs[is_double ? "shallow.f64_step_cycles" : "shallow.step_cycles"];
    const double fma_cycles =
        2 * outputs * shallow_depth / (is_double ? target.f64_rate : target.f32_rate);
    descriptors.push_back({
        .name = core::text("shallow.", name(input), ".", shallow_rows(input), "x", shallow_cols,
                           ".", target.suffix),
        .backend = target.backend,
        .architecture = target.architecture,
        .instruction = is_double ? target.f64_instruction : target.f32_instruction,
        .evidence = target.evidence,
        .elements = {{input, name(input)}},
        .feed = {.any_strides = true},
        .tile =
            {.m = shallow_rows(input), .n = shallow_cols, .k = shallow_depth, .per_processor = 3},
        .arithmetic = {.accumulator = is_double ? Element::f64 : Element::f32},
        .epilogue_rounding = {.strip_rows = 1},
        .largest_extent = warp::largest_extent,
        .cycles_per_k_tile = std::max(loading_cycles, fma_cycles),
        .cycles_per_epilogue = epilogue_cycles,
        .cycles_per_f64_epilogue =
            is_double ? epilogue_cycles : outputs * cycles_per_widened_output,
        .variant = static_cast<int>(input),
        .kind = core::KernelKind::shallow,
        .overheads = overheads,
    });
  }
}

}  // namespace polygemm::common
