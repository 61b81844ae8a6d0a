// Describes the kernels of this folder to the planner.
#include "backends/common/warp/descriptors.hpp"

#include <algorithm>
#include <vector>

#include "backends/descriptors.hpp"
#include "backends/hip/mfma/table.hpp"
#include "core/steps/conversion_steps.hpp"
#include "core/targets/cost_table.hpp"

namespace polygemm::mfma {
namespace {

/// The same kernel, fed with each tf32 in parts.
core::KernelDescriptor taking_tf32(core::KernelDescriptor bf16) {
  bf16.name.replace(bf16.name.find("bf16"), 4, "tf32-parts");
  bf16.elements = {{Element::tf32, "bf16"}};
  bf16.feed.splits_tf32 = true;
  bf16.extensions = bf16.extensions.with(core::Extension::split_k, false);
  bf16.tile.k /= core::tf32_parts;
  bf16.largest_extent /= core::tf32_parts;
  return bf16;
}

core::ScaleFeed scale_feed_of(const Family& family, const core::Tile& tile) {
  const ScaleEncoding encoding = family.scales;
  using Order = core::ScaleFeed::Order;
  if (encoding == ScaleEncoding::none) return {};
  if (encoding == ScaleEncoding::f32) {
    return {.encoding = encoding,
            .depth = tile.k,
            .order = Order::k_minor,
            .group = std::max(tile.m, tile.n),
            .second_rows = family.columns_share_scales ? tile.n : 1,
            .needs_normal_products = true};
  }
  return {encoding, mxfp8.block.depth, Order::k_major, tile.k / mxfp8.block.depth};
}

/// The order in which `Atom` and the staging policies take K.
core::Sequence sequence_of(const Family& family, const core::Tile& tile) {
  const auto [side, depth, cycles] = family.shape;
  const int groups = wave_lanes / side;
  const int per_chunk = tile.k * core::chunk_bytes / warp::tile_k_bytes;
  // The groups of lanes hold neighbouring chunks, and give an instruction this much of each.
  const int run = std::min(depth / groups, per_chunk);
  core::Sequence sequence{.cut_tile_first = true};
  for (int first = 0; first < tile.k && run < per_chunk; first += groups * per_chunk) {
    for (int index = 0; index < groups * per_chunk; ++index) {
      sequence.order.push_back(first + index / run % groups * per_chunk + index / depth * run +
                               index % run);
    }
  }
  if (family.scales == ScaleEncoding::f32) sequence.promote_terms = tile.k;
  if (family.scales == ScaleEncoding::e8m0) sequence.promote_terms = mxfp8.block.depth;
  return sequence;
}

/// As `SparseAtom` takes K: where a step has two instructions, they take its chunks in turn.
core::KernelDescriptor as_sparse(core::KernelDescriptor row, const Family& family,
                                 const warp::BlockShape& shape) {
  const int per_chunk = row.tile.k * core::chunk_bytes / warp::tile_k_bytes;
  row.sequence = {};
  for (int term = 0; term < row.tile.k && family.shape.depth < row.tile.k / 2; ++term) {
    const int chunk = term / per_chunk;
    row.sequence.order.push_back((chunk / 4 * 4 + chunk % 2 * 2 + chunk / 2 % 2) * per_chunk +
                                 term % per_chunk);
  }
  row.feed.tile_reach_bytes = 0;
  warp::fit_to_register_staging(row, shape);
  warp::make_sparse(row);
  return row;
}

void add_loop_costs(core::KernelDescriptor& row, Element input, const core::CostTable& costs) {
  const double outputs = row.tile.m * row.tile.n;
  row.cycles_per_k_tile += costs["warp.cycles_per_iteration"];
  row.cycles_per_epilogue =
      costs["mfma.epilogue_cycles"] + outputs / costs["mfma.outputs_per_cycle"];
  row.cycles_per_f64_epilogue =
      costs["mfma.epilogue_cycles"] + (input == Element::f64
                                           ? outputs / costs["mfma.f64_outputs_per_cycle"]
                                           : outputs * costs["mfma.cycles_per_widened_output"]);
}

}  // namespace

void append_descriptors(std::vector<core::KernelDescriptor>& rows) {
  for (int index = 0; index < std::ssize(instances); ++index) {
    const warp::Instance& instance = instances.at(index);
    if (!instance.starts_row) continue;
    const Family& family = families.at(instance.family);
    const auto [side, depth, cycles] = family.shape;
    const core::CostTable& costs = core::costs_of(family.architecture.name).table;
    core::KernelDescriptor row = warp::row_of(
        family, instance, index, 8.0 * side * side * depth / cycles, size_bits(instance.a.element));
    add_loop_costs(row, instance.a.element, costs);
    row.name += core::text(".", family.architecture.name);
    row.backend = "hip";
    row.architecture = family.architecture.name;
    row.evidence = core::Evidence::emulated;
    row.feed.tile_reach_bytes = tile_reach_bytes;
    row.arithmetic =
        core::arithmetic_of(row.architecture, family.widens ? Element::f32 : instance.a.element);
    row.sequence = sequence_of(family, row.tile);
    row.finishing =
        warp::finishing_of(instance.shape, wave_lanes, side, row.arithmetic.accumulator);
    row.scales = scale_feed_of(family, row.tile);
    row.extensions =
        row.extensions.with(core::Extension::split_k, family.scales == ScaleEncoding::none);
    if (family.is_sparse()) {
      rows.push_back(as_sparse(row, family, instance.shape));
      continue;
    }
    if (instance.shape.takes_any_operand()) {
      rows.push_back(warp::fitted_to_its_loop(row, instance.shape));
      continue;
    }
    if (family.scales != ScaleEncoding::none)
      row.cycles_per_k_tile *=
          costs[family.scales == ScaleEncoding::f32 && !family.columns_share_scales
                    ? "mfma.row_scales_slowdown"
                    : "mfma.block_scales_slowdown"];
    rows.push_back(row);
    const bool has_xf32 = std::ranges::any_of(families, [&](const Family& other) {
      return other.architecture.name == row.architecture &&
             other.elements.begin()->element == Element::tf32;
    });
    if (instance.a.element == Element::bf16 && !family.widens && !has_xf32)
      rows.push_back(taking_tf32(row));
  }
  for (const Architecture& architecture : {gfx90a, gfx942, gfx950}) {
    common::append_shallow_descriptors(
        {"hip", architecture.name, std::string(architecture.name), core::Evidence::emulated,
         "v_fma_f32", "v_fma_f64", 128, 128},
        rows);
  }
}

}  // namespace polygemm::mfma
