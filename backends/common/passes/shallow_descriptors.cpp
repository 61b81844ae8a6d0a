// Describes the shallow kernels to the planner.
#include <algorithm>

#include "backends/common/passes/table.hpp"
#include "backends/common/warp/arguments.hpp"
#include "backends/descriptors.hpp"
#include "core/base/text.hpp"

namespace polygemm::common {

void append_shallow_descriptors(const ShallowTarget& target,
                                std::vector<core::KernelDescriptor>& rows) {
  for (const Pass& pass : passes) {
    if (pass.kind != Pass::Kind::shallow) continue;
    const Element input = pass.reader.from;
    const bool is_double = input == Element::f64;
    const double outputs = shallow_rows(input) * shallow_cols;
    rows.push_back({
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
        .finishing = {.strip_rows = 1},
        .largest_extent = warp::largest_extent,
        // Loading B takes longer than the products, unless those are slow.
        .cycles_per_k_tile =
            std::max(is_double ? 1500.0 : 900.0,
                     2 * outputs * shallow_depth / (is_double ? target.f64_rate : target.f32_rate)),
        .cycles_per_epilogue = 190,
        .cycles_per_f64_epilogue = is_double ? 190.0 : outputs,
        .variant = static_cast<int>(input),
        .kind = core::KernelKind::shallow,
        .overheads = {.start_cycles = 1300,
                      .step_latency_cycles = 440,
                      .tile_latency_cycles = 460,
                      .load_cost = 0,
                      .missed_share = 0.05},
    });
  }
}

}  // namespace polygemm::common
