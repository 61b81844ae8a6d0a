// The kernels that run the warp-level loop on AMD's matrix cores.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backends/common/warp/instances.hpp"
#include "core/kernel_table.hpp"

namespace polygemm::mfma {

inline constexpr int wave_lanes = 64;

/// Offsets inside a tile are 31-bit, and leave room for a tile's depth.
inline constexpr std::int64_t tile_reach_bytes = (std::int64_t{1} << 31) - 2 * warp::tile_k_bytes;

struct Architecture {
  std::string_view name;
  int processors_per_chiplet;  ///< Zero where a device is one die.
};

inline constexpr Architecture gfx90a{"gfx90a", 0};
inline constexpr Architecture gfx942{"gfx942", 38};
inline constexpr Architecture gfx950{"gfx950", 32};

/// `side` x `side` sums over `depth` terms, which keep one of four SIMDs busy for `cycles`.
struct InstructionShape {
  int side;
  int depth;
  int cycles;
};

struct Family {
  Architecture architecture;
  const char* name;
  /// The atom hands the instruction B first, so `{b}` leads.
  const char* instruction;
  InstructionShape shape;
  warp::FewOf<core::NativeElement> elements;

  warp::FewOf<warp::BlockShape> shapes;
  /// FP32 scales are applied between tiles of K, and E8M0 ones by the instruction.
  ScaleEncoding scales = ScaleEncoding::none;
  bool columns_share_scales = false;  ///< All those of a tile.
};

// The first two put a wave on each SIMD, with nearly all of its registers: at 256 x 256 the
// compiler spills. The others leave room for more blocks, whose waves take turns.
inline constexpr warp::BlockShape large{224, 256, 2, 2, 1};
inline constexpr warp::BlockShape large_in_32s{192, 256, 2, 2, 1};
inline constexpr warp::BlockShape medium{128, 128, 2, 2, 2};

/// A second set of sums leaves room for no other block.
inline constexpr warp::BlockShape promoting{128, 128, 2, 2, 1};
inline constexpr warp::BlockShape small{64, 64, 2, 2, 4};
inline constexpr warp::BlockShape direct{16, 16, 1, 1, 4};
inline constexpr warp::BlockShape square_groups{64, 64, 2, 2, 2, true};
inline constexpr warp::BlockShape tiny_groups{16, 16, 1, 1, 2, true};

namespace takes {
using Elements = warp::FewOf<core::NativeElement>;
inline constexpr Elements f64{{Element::f64, "f64"}};
inline constexpr Elements f32{{Element::f32, "f32"}};
inline constexpr Elements tf32{{Element::tf32, "xf32"}};
inline constexpr Elements f16{{Element::f16, "f16"}};
inline constexpr Elements bf16{{Element::bf16, "bf16"}};
inline constexpr Elements i8{{Element::i8, "i8"}};
inline constexpr Elements fnuz{{Element::e4m3fnuz, "fp8"}, {Element::e5m2fnuz, "bf8"}};
inline constexpr Elements ocp{{Element::e4m3, "fp8"}, {Element::e5m2, "bf8"}};
inline constexpr Elements fp4{{Element::e2m1, "fp4"}};
}  // namespace takes

// clang-format off
inline constexpr auto families = std::to_array<Family>({
    {gfx90a, "mfma.f64",  "v_mfma_f64_16x16x4f64",       {16, 4, 32},  takes::f64,  {medium, small, direct, square_groups, tiny_groups}},
    {gfx90a, "mfma.f32",  "v_mfma_f32_16x16x4f32",       {16, 4, 32},  takes::f32,  {medium, direct, square_groups}},
    {gfx90a, "mfma.f16",  "v_mfma_f32_16x16x16f16",      {16, 16, 32}, takes::f16,  {large, medium, direct, square_groups}},
    {gfx90a, "mfma.bf16", "v_mfma_f32_16x16x16bf16_1k",  {16, 16, 32}, takes::bf16, {large, medium, direct, square_groups, tiny_groups}},
    {gfx90a, "mfma.int8", "v_mfma_i32_16x16x16i8",       {16, 16, 32}, takes::i8,   {medium}},

    {gfx942, "mfma.f64",  "v_mfma_f64_16x16x4_f64",      {16, 4, 32},  takes::f64,  {medium, small, direct, square_groups, tiny_groups}},
    {gfx942, "mfma.f32",  "v_mfma_f32_16x16x4_f32",      {16, 4, 32},  takes::f32,  {medium, direct, square_groups}},
    {gfx942, "mfma.xf32", "v_mfma_f32_16x16x8_xf32",     {16, 8, 16},  takes::tf32, {large, medium}},
    {gfx942, "mfma.f16",  "v_mfma_f32_16x16x16_f16",     {16, 16, 16}, takes::f16,  {large, medium, direct, square_groups}},
    {gfx942, "mfma.bf16", "v_mfma_f32_16x16x16_bf16",    {16, 16, 16}, takes::bf16, {large, medium, direct, square_groups, tiny_groups}},
    {gfx942, "mfma.fp8",  "v_mfma_f32_16x16x32_{b}_{a}", {16, 32, 16}, takes::fnuz, {large, medium}},
    {gfx942, "mfma.int8", "v_mfma_i32_16x16x32_i8",      {16, 32, 16}, takes::i8,   {large, medium}},
    {gfx942, "mfma.fp8-blocks", "v_mfma_f32_16x16x32_{b}_{a}", {16, 32, 16}, takes::fnuz, {promoting}, ScaleEncoding::f32, true},
    {gfx942, "mfma.fp8-rows", "v_mfma_f32_16x16x32_{b}_{a}", {16, 32, 16}, takes::fnuz, {promoting}, ScaleEncoding::f32},

    {gfx950, "mfma.f64",  "v_mfma_f64_16x16x4_f64",      {16, 4, 64},  takes::f64,  {medium, small, direct, square_groups, tiny_groups}},
    {gfx950, "mfma.f32",  "v_mfma_f32_16x16x4_f32",      {16, 4, 32},  takes::f32,  {medium, direct, square_groups}},
    {gfx950, "mfma.f16",  "v_mfma_f32_16x16x32_f16",     {16, 32, 16}, takes::f16,  {large, medium, direct, square_groups}},
    {gfx950, "mfma.bf16", "v_mfma_f32_16x16x32_bf16",    {16, 32, 16}, takes::bf16, {large, medium, direct, square_groups, tiny_groups}},
    {gfx950, "mfma.fp8",  "v_mfma_f32_32x32x64_f8f6f4",  {32, 64, 64}, takes::ocp,  {large_in_32s, medium}},
    {gfx950, "mfma.int8", "v_mfma_i32_16x16x64_i8",      {16, 64, 16}, takes::i8,   {large, medium}},
    {gfx950, "mfma.fp8-blocks", "v_mfma_f32_16x16x32_{b}_{a}", {16, 32, 16}, takes::ocp, {promoting}, ScaleEncoding::f32, true},
    {gfx950, "mfma.fp8-rows", "v_mfma_f32_16x16x32_{b}_{a}", {16, 32, 16}, takes::ocp, {promoting}, ScaleEncoding::f32},
    {gfx950, "mfma.mxfp8", "v_mfma_scale_f32_32x32x64_f8f6f4", {32, 64, 64}, takes::ocp, {large_in_32s, medium}, ScaleEncoding::e8m0},
    {gfx950, "mfma.mxfp4", "v_mfma_scale_f32_32x32x64_f8f6f4", {32, 64, 32}, takes::fp4, {large_in_32s, medium}, ScaleEncoding::e8m0},
});
// clang-format on

inline constexpr auto instances = warp::instances_of<families>();

inline std::string mnemonic_of(int instance) {
  const warp::Instance& kernel = instances.at(instance);
  return core::with_elements(families.at(kernel.family).instruction, kernel.a, kernel.b);
}

inline common::Chiplets chiplets_of(int instance, int processors) {
  const warp::Instance& kernel = instances.at(instance);
  const int per_chiplet = families.at(kernel.family).architecture.processors_per_chiplet;
  if (per_chiplet == 0) return {};
  // A partitioned device has fewer chiplets, and a cut-down one slightly fewer processors on each.
  const int count = common::ceil_div(processors, per_chiplet);
  return {static_cast<std::uint32_t>(count),
          static_cast<std::uint32_t>(processors / count * kernel.shape.per_processor)};
}

/// The same kernel, fed with each tf32 in parts.
inline core::KernelRow taking_tf32(core::KernelRow bf16) {
  bf16.name.replace(bf16.name.find("bf16"), 4, "tf32-parts");
  bf16.elements = {{Element::tf32, "bf16"}};
  bf16.feed.splits_tf32 = true;
  bf16.takes_slices = false;
  bf16.tile.k /= core::tf32_parts;
  bf16.largest_extent /= core::tf32_parts;
  return bf16;
}

inline core::ScaleFeed scale_feed_of(const Family& family, const core::Tile& tile) {
  const ScaleEncoding encoding = family.scales;
  using Order = core::ScaleFeed::Order;
  if (encoding == ScaleEncoding::none) return {};
  if (encoding == ScaleEncoding::f32)
    return {encoding, tile.k, Order::k_minor, std::max(tile.m, tile.n),
            family.columns_share_scales ? tile.n : 1};
  return {encoding, mxfp8.block.depth, Order::k_major, tile.k / mxfp8.block.depth};
}

/// As `Atom` and the stagings take K.
inline core::Sequence sequence_of(const Family& family, const core::Tile& tile) {
  const auto [side, depth, cycles] = family.shape;
  const int groups = wave_lanes / side;
  const int per_chunk = tile.k * common::chunk_bytes / warp::tile_k_bytes;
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

inline void append_rows(std::vector<core::KernelRow>& rows) {
  for (int index = 0; index < std::ssize(instances); ++index) {
    const warp::Instance& instance = instances.at(index);
    if (!instance.starts_row) continue;
    const Family& family = families.at(instance.family);
    const auto [side, depth, cycles] = family.shape;
    core::KernelRow row = warp::row_of(family, instance, index, 8.0 * side * side * depth / cycles);
    row.name += core::text(".", family.architecture.name);
    row.backend = "hip";
    row.architecture = family.architecture.name;
    row.evidence = core::Evidence::emulated;
    row.feed.tile_reach_bytes = tile_reach_bytes;
    row.arithmetic = core::arithmetic_of(row.architecture, instance.a.element);
    row.sequence = sequence_of(family, row.tile);
    row.finishing =
        warp::finishing_of(instance.shape, wave_lanes, side, row.arithmetic.accumulator);
    row.scales = scale_feed_of(family, row.tile);
    row.takes_slices = family.scales == ScaleEncoding::none;
    if (instance.shape.is_direct() || instance.shape.takes_groups) {
      rows.push_back(warp::fitted_to_its_loop(row, instance.shape));
      continue;
    }
    if (family.scales != ScaleEncoding::none)
      row.cycles_per_k_tile *=
          family.scales == ScaleEncoding::f32 && !family.columns_share_scales ? 1.5 : 1.2;
    rows.push_back(row);
    const bool has_xf32 = std::ranges::any_of(families, [&](const Family& other) {
      return other.architecture.name == row.architecture &&
             other.elements.begin()->element == Element::tf32;
    });
    if (instance.a.element == Element::bf16 && !has_xf32) rows.push_back(taking_tf32(row));
  }
}

}  // namespace polygemm::mfma
