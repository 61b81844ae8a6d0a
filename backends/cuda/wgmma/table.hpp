// The Hopper kernels: every family of elements with every tile.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/kernel_table.hpp"

namespace polygemm::wgmma {

enum class Family : std::uint8_t { f16, bf16, tf32, fp8, fp8_fast, int8 };

inline constexpr int tile_m = 128;
inline constexpr int tile_k_bytes = 128;
inline constexpr int instruction_k_bytes = 32;
inline constexpr int tma_alignment_bytes = 16;

/// Promotion needs a second set of accumulators, and two sets of the widest tile do not fit in
/// the registers, so that tile is multiplied in halves.
constexpr int instruction_n(Family family, int tile_n) {
  return family == Family::fp8 && tile_n == 256 ? 128 : tile_n;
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
    {128, 2, 540, 610},
    {128, 1, 550, 620},
    {64, 1, 435, 410},
});

struct FamilyRow {
  Family family;
  const char* name;
  std::vector<core::NativeElement> elements;
  core::Summation summation;
};

inline std::vector<FamilyRow> families() {
  using Kind = core::Summation::Kind;
  const std::vector<core::NativeElement> fp8{{Element::e4m3, "e4m3"}, {Element::e5m2, "e5m2"}};
  return {
      {Family::f16, "f16", {{Element::f16, "f16"}}, {Kind::truncating, Element::f32, 16, 25}},
      {Family::bf16, "bf16", {{Element::bf16, "bf16"}}, {Kind::truncating, Element::f32, 16, 25}},
      {Family::tf32, "tf32", {{Element::tf32, "tf32"}}, {Kind::truncating, Element::f32, 8, 25}},
      {Family::fp8_fast, "fp8-fast", fp8, {Kind::truncating, Element::f32, 32, 13}},
      {Family::fp8, "fp8", fp8, {Kind::truncating, Element::f32, 32, 13, tile_k_bytes}},
      {Family::int8,
       "int8",
       {{Element::i8, "s8"}, {Element::u8, "u8"}},
       {Kind::integer, Element::i32}},
  };
}

inline core::KernelRow row_of(const FamilyRow& family, const TileRow& tile) {
  using std::to_string;
  const int bytes = size_bytes(family.elements.front().element);
  return {
      .name = std::string("wgmma.") + family.name + "." + to_string(tile_m) + "x" +
              to_string(tile.n) + (tile.cluster_m > 1 ? ".c" + to_string(tile.cluster_m) : ""),
      .backend = "cuda",
      .architecture = "sm_90",
      .instruction = "wgmma.mma_async.sync.aligned.m64n" +
                     to_string(instruction_n(family.family, tile.n)) + "k" +
                     to_string(instruction_k_bytes / bytes) +
                     (family.family == Family::int8 ? ".s32" : ".f32") + ".{a}.{b}",
      .evidence = core::Evidence::hardware,
      .elements = family.elements,
      .feed = {.alignment_bytes = tma_alignment_bytes,
               .rows_may_be_contiguous = bytes == 2,
               .rounds_f32 = family.family == Family::tf32},
      .tile = {tile_m, tile.n, tile_k_bytes / bytes, tile.cluster_m},
      .summation = family.summation,
      // Coordinates are 32-bit, and the last cluster of tiles reaches past the extent.
      .largest_extent = (std::int64_t{1} << 31) - 1024,
      .cycles_per_k_tile =
          family.summation.promote_terms > 0 ? tile.cycles_when_promoting : tile.cycles,
      .cycles_per_epilogue = 500 + 4.0 * tile.n + (tile.cluster_m > 1 ? 250 : 0),
      .cycles_per_f64_epilogue = 80.0 * tile.n,
      .variant = static_cast<int>(family.family),
  };
}

inline void append_rows(std::vector<core::KernelRow>& rows) {
  for (const FamilyRow& family : families()) {
    for (const TileRow& tile : tiles) rows.push_back(row_of(family, tile));
  }
}

}  // namespace polygemm::wgmma
