// Describes the kernels of this folder to the planner.
#include "backends/descriptors.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "backends/common/warp/descriptors.hpp"
#include "backends/cuda/wgmma/table.hpp"
#include "backends/cuda/wgmma_groups/table.hpp"
#include "core/steps/splitting.hpp"
#include "core/targets/cost_table.hpp"

namespace polygemm::wgmma {
namespace {

struct TileEntry {
  int m;
  int n;
  int cluster_m;
};

constexpr auto tiles = std::to_array<TileEntry>({
    {128, 320, 2},
    {128, 256, 2},
    {128, 256, 1},
    {128, 192, 2},
    {128, 192, 1},
    {128, 128, 2},
    {128, 128, 1},
    {128, 64, 1},
    {64, 128, 2},
    {64, 64, 2},
    {64, 64, 1},
});

struct FamilyEntry {
  Family family;
  const char* name;
  std::vector<core::NativeElement> elements;
};

std::vector<FamilyEntry> families() {
  const std::vector<core::NativeElement> fp8{{Element::e4m3, "e4m3"}, {Element::e5m2, "e5m2"}};
  return {
      {Family::f16, "f16", {{Element::f16, "f16"}}},
      {Family::bf16, "bf16", {{Element::bf16, "bf16"}}},
      {Family::tf32, "tf32", {{Element::tf32, "tf32"}}},
      {Family::fp8_fast, "fp8-fast", fp8},
      {Family::fp8, "fp8", fp8},
      {Family::int8, "int8", {{Element::i8, "s8"}, {Element::u8, "u8"}}},
      {Family::fp8_blocks, "fp8-blocks", fp8},
      {Family::fp8_rows, "fp8-rows", fp8},
      {Family::bf16_blocks, "bf16-blocks", {{Element::bf16, "bf16"}}},
      {Family::f16_rows, "f16-rows", {{Element::f16, "f16"}}},
      {Family::bf16_rows, "bf16-rows", {{Element::bf16, "bf16"}}},
      {Family::f32_parts, "f32-parts", {{Element::f32, "f16"}}},
      {Family::f32_three_parts, "f32-three-parts", {{Element::f32, "bf16"}}},
      {Family::sparse_f16, "sp-f16", {{Element::f16, "f16"}}},
      {Family::sparse_bf16, "sp-bf16", {{Element::bf16, "bf16"}}},
      {Family::sparse_fp8, "sp-fp8", fp8},
      {Family::sparse_int8, "sp-int8", {{Element::i8, "s8"}, {Element::u8, "u8"}}},
  };
}

core::ScaleFeed scale_feed_of(Family family, int tile_n, int tile_k) {
  if (scaling_of(family) == Scaling::none) return {};
  return {.encoding = ScaleEncoding::f32,
          .depth = tile_k,
          .second_rows = scaling_of(family) == Scaling::blocks ? instruction_n(family, tile_n) : 1};
}

/// The cycles of one step of K, for a tile of `height` by `tile_n`.
double cycles_of(const core::CostTable& costs, Family family, int tile_n, int height) {
  const char* const step = height < tile_m    ? ".one_consumer_step_cycles"
                           : promotes(family) ? ".promoting_step_cycles"
                                              : ".step_cycles";
  const double plain = costs[core::text("wgmma.n", std::to_string(tile_n), step)];
  if (parts_of(family) > 0) return plain * costs["wgmma.parts_slowdown"];
  if (is_sparse(family)) return plain * costs["wgmma.sparse_slowdown"];
  if (scaling_of(family) == Scaling::none) return plain;
  return plain * costs[scaling_of(family) == Scaling::blocks ? "wgmma.block_scales_slowdown"
                                                             : "wgmma.row_scales_slowdown"];
}

core::KernelDescriptor descriptor_of(const FamilyEntry& family, const TileEntry& tile) {
  using std::to_string;
  const int bytes = size_bytes(family.elements.front().element);
  const core::CostTable& costs = core::costs_of("sm_90").table;
  const double cycles = cycles_of(costs, family.family, tile.n, tile.m);
  const int parts = parts_of(family.family);
  const bool takes_parts = parts > 0;
  const core::Splitting splitting = core::splitting_into(parts);
  const int tile_k = takes_parts ? splitting.together : tile_k_bytes / bytes;
  return {
      .name = std::string("wgmma.") + family.name + "." + to_string(tile.m) + "x" +
              to_string(tile.n) + (tile.cluster_m > 1 ? ".c" + to_string(tile.cluster_m) : ""),
      .backend = "cuda",
      .architecture = "sm_90",
      .instruction = std::string("wgmma.mma_async") + (is_sparse(family.family) ? ".sp" : "") +
                     ".sync.aligned.m64n" + to_string(instruction_n(family.family, tile.n)) + "k" +
                     to_string((is_sparse(family.family) ? 2 : 1) * instruction_k_bytes /
                               element_bytes(family.family)) +
                     (takes_integers(family.family) ? ".s32" : ".f32") + ".{a}.{b}",
      .evidence = core::Evidence::hardware,
      .elements = family.elements,
      .feed = {.alignment_bytes = tma_alignment_bytes,
               .rows_may_be_contiguous = bytes == 2 && !promotes(family.family),
               .rounds_f32 = family.family == Family::tf32},
      .tile = {tile.m, tile.n, tile_k, tile.cluster_m},
      .arithmetic = core::arithmetic_of(
          "sm_90", takes_parts ? splitting.element : family.elements.front().element, "wgmma"),
      .sequence = {.promote_terms = promotes(family.family) ? tile_k : 0},
      .epilogue_rounding = {.strip_rows = strip_rows,
                            .cols = tile.n,
                            .fuses_beta = true,
                            .needs_contiguous_c = true},
      // Coordinates are 32-bit, and the last cluster of tiles reaches past the extent.
      .largest_extent = ((std::int64_t{1} << 31) - 1024) / (takes_parts ? splitting.slots : 1),
      .cycles_per_k_tile = cycles,
      .cycles_per_epilogue = costs["wgmma.epilogue_cycles"] +
                             costs["wgmma.epilogue_cycles_per_column"] * tile.n +
                             (tile.cluster_m > 1 ? costs["wgmma.cluster_epilogue_cycles"] : 0),
      .cycles_per_f64_epilogue = costs["wgmma.f64_epilogue_cycles_per_column"] * tile.n,
      .variant = static_cast<int>(family.family),
      .scales = scale_feed_of(family.family, tile.n, tile_k),
      .kind = takes_parts ? core::KernelKind::in_parts : core::KernelKind::dense,
      .extensions = core::Extensions{}
                        .with(core::Extension::split_k,
                              scaling_of(family.family) == Scaling::none && !takes_parts)
                        .with(core::Extension::stream_k, streams(family.family, tile.n))
                        .with(core::Extension::residues, reduces(family.family, tile.n))
                        .with(core::Extension::spans, reduces(family.family, tile.n))
                        .with(core::Extension::post_ops, fuses_post_ops(family.family))
                        .with(core::Extension::last_resort, takes_last_resort(family.family)),
      .overheads = {.start_cycles = costs["wgmma.start_cycles"],
                    .tile_latency_cycles =
                        costs[core::text("wgmma.n", to_string(tile.n), ".turnover_cycles")],
                    .cycles_per_unaligned_output = costs["wgmma.cycles_per_unaligned_output"],
                    .part_store_cycles = costs["wgmma.part_store_latency_cycles"] +
                                         costs["wgmma.part_store_cycles_per_sum"] * tile.m * tile.n,
                    .part_load_cycles = costs["wgmma.part_load_latency_cycles"] +
                                        costs["wgmma.part_load_cycles_per_sum"] * tile.m * tile.n,
                    .share_at_half_height =
                        cycles_of(costs, family.family, tile.n, tile.m / 2) / cycles,
                    .load_cost = costs["wgmma.load_slowdown"],
                    .cut_step_cost = costs["wgmma.partial_step_loads"],
                    .memory_cost = tile.cluster_m == 1 && tile.n >= 128
                                       ? costs["wgmma.unpaired_memory_slowdown"]
                                       : 1,
                    .missed_share = costs["wgmma.missed_share"]},
      .parts = parts,
  };
}

/// A kernel for lists multiplies as the dense one of its family does, and finishes in its own way.
core::KernelDescriptor listed_descriptor_of(const FamilyEntry& family, int cluster_m) {
  const core::CostTable& costs = core::costs_of("sm_90").table;
  core::KernelDescriptor descriptor = descriptor_of(family, {tile_m, listed::tile_n, cluster_m});
  descriptor.name.insert(descriptor.name.find('.'), "-groups");
  descriptor.kind = core::KernelKind::grouped;
  descriptor.extensions = core::Extensions{}.with(core::Extension::listed_scales);
  descriptor.tile.band_rows = 8;
  descriptor.epilogue_rounding.strip_rows = tile_m;
  descriptor.overheads.start_cycles = costs["wgmma.groups.start_cycles"];
  descriptor.overheads.tile_latency_cycles = costs["wgmma.groups.turnover_cycles"];
  descriptor.overheads.share_at_half_height = costs["wgmma.groups.share_at_half_height"];
  descriptor.scratch_bytes_per_processor = listed::scratch_bytes_per_block;
  return descriptor;
}

}  // namespace

void append_descriptors(std::vector<core::KernelDescriptor>& descriptors) {
  for (const FamilyEntry& family : families()) {
    for (const TileEntry& tile : tiles) {
      const bool is_plain = scaling_of(family.family) == Scaling::none &&
                            parts_of(family.family) == 0 && !is_sparse(family.family);
      if (!has_tile(family.family, tile.n) || (tile.m != tile_m && !is_plain)) continue;
      descriptors.push_back(descriptor_of(family, tile));
      if (is_sparse(family.family)) warp::make_sparse(descriptors.back());
    }
    if (std::ranges::count(listed::families, family.family) == 0) continue;
    for (const int cluster_m : {2, 1})
      descriptors.push_back(listed_descriptor_of(family, cluster_m));
  }
}

}  // namespace polygemm::wgmma
