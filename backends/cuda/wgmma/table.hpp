// The Hopper kernels: each family of elements with each tile that it can take.
#pragma once

#include <array>
#include <cstdint>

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
  f32_parts,
  f32_three_parts,
  sparse_f16,
  sparse_bf16,
  sparse_fp8,
  sparse_int8,
};
inline constexpr int family_count = static_cast<int>(Family::sparse_int8) + 1;

/// The families are spread round-robin over this many units of compilation.
inline constexpr int units = 4;

constexpr bool is_sparse(Family family) { return family >= Family::sparse_f16; }

constexpr bool takes_integers(Family family) {
  return family == Family::int8 || family == Family::sparse_int8;
}

/// The narrow numbers that make up each f32, or zero for a family that emulates nothing.
constexpr int parts_of(Family family) {
  return family == Family::f32_parts ? 2 : family == Family::f32_three_parts ? 3 : 0;
}

/// The FP32 scales that a promotion applies. Every row of A may have its own.
enum class Scaling : std::uint8_t {
  none,
  blocks,  ///< The columns of one instruction share a scale.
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
      family == f16_rows || parts_of(family) > 0 || family == sparse_f16 || family == sparse_bf16)
    return 2;
  return family == tf32 ? 4 : 1;
}

constexpr bool promotes(Family family) {
  return family == Family::fp8 || family == Family::sparse_fp8 || parts_of(family) > 0 ||
         scaling_of(family) != Scaling::none;
}

inline constexpr int tile_m = 128;
inline constexpr int strip_rows = 16;  ///< The rows of one warp.
inline constexpr int tile_k_bytes = 128;
inline constexpr int instruction_k_bytes = 32;
inline constexpr int tma_alignment_bytes = 16;

/// These usually run behind a range check, because they apply block scales or get them folded in.
constexpr bool takes_last_resort(Family family) {
  return family == Family::bf16 || family == Family::fp8_fast || family == Family::fp8_blocks ||
         family == Family::fp8_rows;
}

/// No instruction is wider than this, so a *wide* tile takes two.
inline constexpr int widest_instruction = 256;
constexpr bool is_wide(int tile_n) { return tile_n > widest_instruction; }

/// The width of a tile's first instruction. Promotion needs a second set of accumulators, and two
/// sets of 256 columns do not fit in the registers, so that tile is multiplied in halves.
constexpr int instruction_n(Family family, int tile_n) {
  if (is_wide(tile_n)) return 192;
  return promotes(family) && tile_n == 256 ? 128 : tile_n;
}

/// Blocks of 128 would straddle an instruction of 192, and a scale for each column takes registers,
/// as does a third set of accumulators.
constexpr bool has_tile(Family family, int tile_n) {
  if (is_wide(tile_n)) return family == Family::f16 || family == Family::bf16;
  if (scaling_of(family) == Scaling::rows || parts_of(family) > 0 || family == Family::sparse_fp8)
    return tile_n == 128;
  if (is_sparse(family)) return tile_n % 128 == 0;
  return scaling_of(family) == Scaling::none || tile_n != 192;
}

/// Whether the family has kernels with fused post-ops. The rarer ones are not worth the compile
/// time.
constexpr bool fuses_post_ops(Family family) {
  using enum Family;
  return family == f16 || family == bf16 || family == fp8 || family == fp8_fast;
}

/// Whether it has stream-K. A loop that promotes has registers to spare only with a narrow tile.
constexpr bool streams(Family family, int tile_n) {
  if (family == Family::fp8) return tile_n == 128;
  return !promotes(family) && !is_sparse(family) && tile_n >= 128;
}

/// Whether it has a fused form that reduces to residues, which it stores in whole strips of bytes.
/// Only that form takes spans.
constexpr bool reduces(Family family, int tile_n) {
  return family == Family::int8 && tile_n % 128 == 0;
}

inline constexpr std::array tile_widths{320, 256, 192, 128, 64};

}  // namespace polygemm::wgmma
