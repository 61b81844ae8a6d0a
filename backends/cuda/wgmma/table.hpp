// The Hopper kernels: each family of elements with each tile that it can take.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/kernel_table.hpp"

namespace polygemm::wgmma {

enum class Family : std::uint8_t {
  f16,
  bf16,
  tf32,
  fp8,
  fp8_fast,
  int8,
  fp8_blocks,
  fp8_rows,
  bf16_blocks,
  bf16_rows,
  f16_rows,
  f32_parts
};

/// The FP32 scales that a promotion applies. Every row of A may have its own.
enum class Scaling : std::uint8_t {
  none,
  blocks,  ///< The columns of one instruction share theirs.
  rows,    ///< Every column of B has its own too.
};

constexpr Scaling scaling_of(Family family) {
  using enum Family;
  if (family == fp8_blocks || family == bf16_blocks) return Scaling::blocks;
  return family == fp8_rows || family == bf16_rows || family == f16_rows ? Scaling::rows
                                                                         : Scaling::none;
}

constexpr int element_bytes(Family family) {
  using enum Family;
  if (family == f16 || family == bf16 || family == bf16_blocks || family == bf16_rows ||
      family == f16_rows || family == f32_parts)
    return 2;
  return family == tf32 ? 4 : 1;
}

constexpr bool promotes(Family family) {
  return family == Family::fp8 || family == Family::f32_parts ||
         scaling_of(family) != Scaling::none;
}

inline constexpr int tile_m = 128;
inline constexpr int strip_rows = 16;  ///< Those of one warp.
inline constexpr int tile_k_bytes = 128;
inline constexpr int instruction_k_bytes = 32;
inline constexpr int tma_alignment_bytes = 16;

/// Block scales are usually folded into these.
constexpr bool takes_last_resort(Family family) {
  return family == Family::bf16 || family == Family::fp8_fast;
}

/// Promotion needs a second set of accumulators, and two sets of the widest tile do not fit in
/// the registers, so that tile is multiplied in halves.
constexpr int instruction_n(Family family, int tile_n) {
  return promotes(family) && tile_n == 256 ? 128 : tile_n;
}

/// Blocks of 128 would straddle an instruction of 192, and a scale for each column takes registers,
/// as does a third set of accumulators.
constexpr bool has_tile(Family family, int tile_n) {
  if (scaling_of(family) == Scaling::rows || family == Family::f32_parts) return tile_n == 128;
  return scaling_of(family) == Scaling::none || tile_n != 192;
}

/// Residues leave in whole strips of bytes.
constexpr bool reduces(Family family, int tile_n) {
  return family == Family::int8 && tile_n % 128 == 0;
}

/// The cycles are for one step of K, fitted to measurements with every processor busy.
struct TileRow {
  int n;
  int cluster_m;
  double cycles;
  double cycles_when_promoting;
};

inline constexpr auto tiles = std::to_array<TileRow>({
    {256, 2, 1024, 1070},
    {256, 1, 1030, 1076},
    {192, 2, 780, 820},
    {128, 2, 610, 610},
    {128, 1, 620, 620},
    {64, 1, 435, 410},
});

struct FamilyRow {
  Family family;
  const char* name;
  std::vector<core::NativeElement> elements;
};

inline std::vector<FamilyRow> families() {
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
  };
}

inline core::ScaleFeed scale_feed_of(Family family, int tile_n, int tile_k) {
  if (scaling_of(family) == Scaling::none) return {};
  return {.encoding = ScaleEncoding::f32,
          .depth = tile_k,
          .second_rows = scaling_of(family) == Scaling::blocks ? instruction_n(family, tile_n) : 1};
}

inline double cycles_of(Family family, const TileRow& tile) {
  if (!promotes(family)) return tile.cycles;
  if (family == Family::f32_parts) return 1.5 * tile.cycles_when_promoting;
  constexpr std::array slowdowns{1.0, 1.03, 1.4};
  return tile.cycles_when_promoting * slowdowns.at(static_cast<std::size_t>(scaling_of(family)));
}

inline core::KernelRow row_of(const FamilyRow& family, const TileRow& tile) {
  using std::to_string;
  const int bytes = size_bytes(family.elements.front().element);
  const bool takes_parts = family.family == Family::f32_parts;
  return {
      .name = std::string("wgmma.") + family.name + "." + to_string(tile_m) + "x" +
              to_string(tile.n) + (tile.cluster_m > 1 ? ".c" + to_string(tile.cluster_m) : ""),
      .backend = "cuda",
      .architecture = "sm_90",
      .instruction = "wgmma.mma_async.sync.aligned.m64n" +
                     to_string(instruction_n(family.family, tile.n)) + "k" +
                     to_string(instruction_k_bytes / element_bytes(family.family)) +
                     (family.family == Family::int8 ? ".s32" : ".f32") + ".{a}.{b}",
      .evidence = core::Evidence::hardware,
      .elements = family.elements,
      .feed = {.alignment_bytes = tma_alignment_bytes,
               .rows_may_be_contiguous = bytes == 2 && !promotes(family.family),
               .rounds_f32 = family.family == Family::tf32,
               .takes_parts = takes_parts},
      .tile = {tile_m, tile.n, tile_k_bytes / bytes, tile.cluster_m},
      .arithmetic = core::arithmetic_of(
          "sm_90", takes_parts ? Element::f16 : family.elements.front().element, "wgmma"),
      .sequence = {.promote_terms = promotes(family.family) ? tile_k_bytes / bytes : 0},
      .finishing = {.strip_rows = strip_rows,
                    .cols = tile.n,
                    .fuses_beta = true,
                    .needs_contiguous_c = true},
      // Coordinates are 32-bit, and the last cluster of tiles reaches past the extent.
      .largest_extent = (std::int64_t{1} << 31) - 1024,
      .cycles_per_k_tile = cycles_of(family.family, tile),
      .cycles_per_epilogue = 500 + 4.0 * tile.n + (tile.cluster_m > 1 ? 250 : 0),
      .cycles_per_f64_epilogue = 80.0 * tile.n,
      .variant = static_cast<int>(family.family),
      .scales = scale_feed_of(family.family, tile.n, tile_k_bytes / bytes),
      .takes_last_resort = takes_last_resort(family.family),
      .reduces = reduces(family.family, tile.n),
      .takes_slices = scaling_of(family.family) == Scaling::none && !takes_parts,
  };
}

inline void append_rows(std::vector<core::KernelRow>& rows) {
  for (const FamilyRow& family : families()) {
    for (const TileRow& tile : tiles) {
      if (has_tile(family.family, tile.n)) rows.push_back(row_of(family, tile));
    }
  }
}

}  // namespace polygemm::wgmma
