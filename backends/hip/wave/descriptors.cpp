// Describes the kernels of this folder to the planner.
#include "backends/common/warp/descriptors.hpp"

#include <algorithm>
#include <vector>

#include "backends/descriptors.hpp"
#include "backends/hip/wave/table.hpp"
#include "core/steps/conversion_steps.hpp"
#include "core/targets/cost_table.hpp"

namespace polygemm::wave {
namespace {

/// The same kernel, fed with each tf32 in parts.
core::KernelDescriptor taking_tf32(core::KernelDescriptor bf16) {
  bf16.name.replace(bf16.name.find("bf16"), 4, "tf32-parts");
  bf16.elements = {{Element::tf32, "bf16"}};
  bf16.feed.splits_tf32 = true;
  bf16.feed.rows_may_be_contiguous = false;
  bf16.extensions =
      bf16.extensions.with(core::Extension::split_k, false).with(core::Extension::stream_k, false);
  bf16.tile.k /= core::tf32_parts;
  bf16.largest_extent /= core::tf32_parts;
  return bf16;
}

core::ScaleFeed scale_feed_of(const Scales& scales, const warp::BlockShape& shape) {
  using Order = core::ScaleFeed::Order;
  if (scales.encoding == ScaleEncoding::none) return {};
  if (scales.encoding == ScaleEncoding::f32) {
    return {.encoding = scales.encoding,
            .depth = scales.depth,
            .order = Order::k_minor,
            .second_rows = scales.columns_share ? shape.n / shape.warps_n : 1,
            .needs_normal_products = true};
  }
  return {.encoding = scales.encoding,
          .depth = scales.depth,
          .order = Order::tiled,
          .tiling = mx_tiling};
}

/// The order in which `Atom` and the staging policies take K.
core::Sequence sequence_of(const Family& family, const core::Tile& tile) {
  const auto [side, depth, cycles] = family.shape;
  const int groups = groups_of(family);
  const int per_chunk = tile.k * core::chunk_bytes / warp::tile_k_bytes;
  // The groups of lanes hold neighbouring chunks, and give an instruction this much of each.
  const int run = std::min(depth / groups, per_chunk);
  core::Sequence sequence{.cut_tile_first = true};
  if (family.is_fma()) return sequence;
  for (int first = 0; first < tile.k && run < per_chunk; first += groups * per_chunk) {
    for (int index = 0; index < groups * per_chunk; ++index) {
      sequence.order.push_back(first + index / run % groups * per_chunk + index / depth * run +
                               index % run);
    }
  }
  sequence.promote_terms = family.scales.depth;
  return sequence;
}

/// As `SparseAtom` takes K: where a step has two instructions, they take its chunks in turn.
core::KernelDescriptor as_sparse(core::KernelDescriptor descriptor, const Family& family,
                                 const warp::BlockShape& shape) {
  const int per_chunk = descriptor.tile.k * core::chunk_bytes / warp::tile_k_bytes;
  descriptor.sequence = {};
  for (int term = 0; term < descriptor.tile.k && family.shape.depth < descriptor.tile.k / 2;
       ++term) {
    const int chunk = term / per_chunk;
    descriptor.sequence.order.push_back(
        (chunk / 4 * 4 + chunk % 2 * 2 + chunk / 2 % 2) * per_chunk + term % per_chunk);
  }
  descriptor.feed.tile_reach_bytes = 0;
  warp::fit_to_register_staging(descriptor, shape);
  warp::make_sparse(descriptor);
  return descriptor;
}

/// What tools/amd_code predicts from a kernel's disassembly, in cycles of its compute unit.
struct Pace {
  std::string_view kernel;
  double k_major;  ///< Of one iteration.
  double mn_major;
  double epilogue;
};

constexpr Pace paces[] = {
#include "backends/hip/wave/paces.inc"
    // A kernel that is not listed runs at the rate of its matrix instructions.
    {},
};

}  // namespace

void add_loop_costs(core::KernelDescriptor& descriptor) {
  const core::CostTable& costs = core::costs_of(descriptor.architecture).table;
  const Pace& pace = *std::ranges::find(paces, std::end(paces) - 1, descriptor.name, &Pace::kernel);
  if (pace.kernel.empty()) {
    descriptor.cycles_per_k_tile += costs["warp.cycles_per_iteration"];
  } else {
    descriptor.cycles_per_k_tile = pace.k_major;
    descriptor.feed.gathering_slowdown = pace.mn_major / pace.k_major;
  }
  const double outputs = descriptor.tile.m * descriptor.tile.n;
  const bool widens = component_of(descriptor.elements.front().element) != Element::f64;
  descriptor.cycles_per_epilogue = costs["mfma.epilogue_cycles"] + pace.epilogue;
  descriptor.cycles_per_f64_epilogue =
      descriptor.cycles_per_epilogue +
      (widens ? outputs * costs["mfma.cycles_per_widened_output"] : 0);
}

common::FmaTarget fma_target_of(const Architecture& architecture) {
  return {"hip",
          architecture.name,
          std::string(architecture.name),
          core::Evidence::emulated,
          "v_fma_f32",
          "v_fma_f64",
          static_cast<double>(architecture.f32_rate),
          static_cast<double>(architecture.f64_rate),
          64 << 10};
}

void append_descriptors(std::vector<core::KernelDescriptor>& descriptors) {
  for (int index = 0; index < std::ssize(instances); ++index) {
    const warp::Instance& instance = instances.at(index);
    if (!instance.starts_descriptor) continue;
    const Family& family = families.at(instance.family);
    const auto [side, depth, cycles] = family.shape;
    core::KernelDescriptor descriptor = warp::descriptor_of(
        family, instance, index, 8.0 * side * side * depth / cycles, size_bits(instance.a.element));
    descriptor.name = name_of(instance);
    descriptor.backend = "hip";
    descriptor.architecture = family.architecture.name;
    descriptor.evidence = core::Evidence::emulated;
    add_loop_costs(descriptor);
    if (has_pace(instance)) descriptor.feed.alignment_bytes = warp::word_bytes;
    descriptor.feed.tile_reach_bytes = tile_reach_bytes;
    descriptor.arithmetic =
        core::arithmetic_of(descriptor.architecture, multiplied(family, instance.a.element));
    descriptor.sequence = sequence_of(family, descriptor.tile);
    descriptor.epilogue_rounding = warp::epilogue_rounding_of(
        instance.shape, family.architecture.lanes, side, descriptor.arithmetic.accumulator);
    descriptor.scales = scale_feed_of(family.scales, instance.shape);
    if (family.is_sparse()) {
      descriptors.push_back(as_sparse(descriptor, family, instance.shape));
      continue;
    }
    if (instance.shape.takes_any_operand()) {
      descriptors.push_back(warp::fitted_to_its_loop(descriptor, instance.shape));
      continue;
    }
    descriptor.tile.per_processor = instance.shape.per_processor;
    if (instance.shape.has_stream_k) warp::add_stream_k_costs(descriptor);
    descriptors.push_back(descriptor);
    const bool has_xf32 = std::ranges::any_of(families, [&](const Family& other) {
      return other.architecture.name == descriptor.architecture &&
             other.elements.begin()->element == Element::tf32;
    });
    if (instance.a.element == Element::bf16 && !family.widens && family.scales.depth == 0 &&
        instance.shape.has_stream_k && !has_xf32)
      descriptors.push_back(taking_tf32(descriptor));
  }
  for (const Architecture& architecture : architectures)
    common::append_shallow_descriptors(fma_target_of(architecture), descriptors);
}

}  // namespace polygemm::wave
