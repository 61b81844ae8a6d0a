// The kernels that run the warp-level loop on AMD's matrix cores.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "backends/common/warp/instances.hpp"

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
inline constexpr std::array architectures{gfx90a, gfx942, gfx950};

/// `side` x `side` sums over `depth` terms, which keep one of four SIMDs busy for `cycles`.
struct InstructionShape {
  int side;
  int depth;
  int cycles;
};

struct Family {
  Architecture architecture;
  const char* name;
  /// The dense atom hands the instruction B first, so `{b}` leads.
  const char* instruction;
  InstructionShape shape;
  warp::FewOf<core::NativeElement> elements;

  warp::FewOf<warp::BlockShape> shapes;
  /// FP32 scales are applied between tiles of K, and E8M0 ones by the instruction.
  ScaleEncoding scales = ScaleEncoding::none;
  bool columns_share_scales = false;  ///< One scale serves all the columns of a tile.
  /// Each lane widens its elements to the FP32 that the instruction takes.
  bool widens = false;

  [[nodiscard]] constexpr bool is_sparse() const {
    return std::string_view(instruction).starts_with("v_smfmac");
  }
};

// The first two put a wave on each SIMD, with nearly all of its registers: at 256 x 256 the
// compiler spills. The others leave room for more blocks, whose waves take turns.
inline constexpr warp::BlockShape large{224, 256, 2, 2, 1};
inline constexpr warp::BlockShape large_in_32s{192, 256, 2, 2, 1};
inline constexpr warp::BlockShape medium{128, 128, 2, 2, 2};

/// A second set of sums leaves room for no other block.
inline constexpr warp::BlockShape promoting{128, 128, 2, 2, 1};
/// Two stages of it fill 64 KiB.
inline constexpr warp::BlockShape half_kept{192, 128, 2, 2, 1};
inline constexpr warp::BlockShape small{64, 64, 2, 2, 3};
inline constexpr warp::BlockShape direct{16, 16, 1, 1, 4};
inline constexpr warp::BlockShape direct_by_4{16, 16, 1, 1, 4, warp::Access::usual, 4};
inline constexpr warp::BlockShape gathered{64, 64, 2, 2, 2, warp::Access::gathered};
inline constexpr warp::BlockShape square_groups{64, 64, 2, 2, 2, warp::Access::grouped};
inline constexpr warp::BlockShape tiny_groups{16, 16, 1, 1, 2, warp::Access::grouped};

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
    {gfx90a, "mfma.f64",  "v_mfma_f64_16x16x4f64",       {16, 4, 32},  takes::f64,  {with_stream_k(medium), small, direct, direct_by_4, square_groups, tiny_groups}},
    {gfx90a, "mfma.f32",  "v_mfma_f32_16x16x4f32",       {16, 4, 32},  takes::f32,  {with_stream_k(medium), direct, square_groups}},
    {gfx90a, "mfma.f16",  "v_mfma_f32_16x16x16f16",      {16, 16, 32}, takes::f16,  {with_stream_k(large), with_stream_k(medium), direct, square_groups}},
    {gfx90a, "mfma.bf16", "v_mfma_f32_16x16x16bf16_1k",  {16, 16, 32}, takes::bf16, {with_stream_k(large), with_stream_k(medium), gathered, direct, direct_by_4, square_groups, tiny_groups}},
    // The two above flush subnormals. These keep them, at the speed of FP32.
    {gfx90a, "mfma.f16-wide",  "v_mfma_f32_16x16x4f32",  {16, 4, 32},  takes::f16,  {small, direct, square_groups}, ScaleEncoding::none, false, true},
    {gfx90a, "mfma.bf16-wide", "v_mfma_f32_16x16x4f32",  {16, 4, 32},  takes::bf16, {small, direct, square_groups}, ScaleEncoding::none, false, true},
    {gfx90a, "mfma.int8", "v_mfma_i32_16x16x16i8",       {16, 16, 32}, takes::i8,   {with_stream_k(medium)}},

    {gfx942, "mfma.f64",  "v_mfma_f64_16x16x4_f64",      {16, 4, 32},  takes::f64,  {with_stream_k(medium), small, direct, direct_by_4, square_groups, tiny_groups}},
    {gfx942, "mfma.f32",  "v_mfma_f32_16x16x4_f32",      {16, 4, 32},  takes::f32,  {with_stream_k(medium), direct, square_groups}},
    {gfx942, "mfma.xf32", "v_mfma_f32_16x16x8_xf32",     {16, 8, 16},  takes::tf32, {with_stream_k(large), with_stream_k(medium)}},
    {gfx942, "mfma.f16",  "v_mfma_f32_16x16x16_f16",     {16, 16, 16}, takes::f16,  {with_stream_k(large), with_stream_k(medium), direct, square_groups}},
    {gfx942, "mfma.bf16", "v_mfma_f32_16x16x16_bf16",    {16, 16, 16}, takes::bf16, {with_stream_k(large), with_stream_k(medium), gathered, direct, direct_by_4, square_groups, tiny_groups}},
    {gfx942, "mfma.fp8",  "v_mfma_f32_16x16x32_{b}_{a}", {16, 32, 16}, takes::fnuz, {with_stream_k(large), with_stream_k(medium)}},
    {gfx942, "mfma.int8", "v_mfma_i32_16x16x32_i8",      {16, 32, 16}, takes::i8,   {with_stream_k(large), with_stream_k(medium)}},
    {gfx942, "mfma.fp8-blocks", "v_mfma_f32_16x16x32_{b}_{a}", {16, 32, 16}, takes::fnuz, {promoting}, ScaleEncoding::f32, true},
    {gfx942, "mfma.fp8-rows", "v_mfma_f32_16x16x32_{b}_{a}", {16, 32, 16}, takes::fnuz, {promoting}, ScaleEncoding::f32},
    {gfx942, "mfma.sp-f16",  "v_smfmac_f32_32x32x16_f16",     {32, 16, 32}, takes::f16,  {half_kept}},
    {gfx942, "mfma.sp-bf16", "v_smfmac_f32_32x32x16_bf16",    {32, 16, 32}, takes::bf16, {half_kept}},
    {gfx942, "mfma.sp-fp8",  "v_smfmac_f32_32x32x32_{a}_{b}", {32, 32, 32}, takes::fnuz, {half_kept}},
    {gfx942, "mfma.sp-int8", "v_smfmac_i32_32x32x32_i8",      {32, 32, 32}, takes::i8,   {half_kept}},

    {gfx950, "mfma.f64",  "v_mfma_f64_16x16x4_f64",      {16, 4, 64},  takes::f64,  {with_stream_k(medium), small, direct, direct_by_4, square_groups, tiny_groups}},
    {gfx950, "mfma.f32",  "v_mfma_f32_16x16x4_f32",      {16, 4, 32},  takes::f32,  {with_stream_k(medium), direct, square_groups}},
    {gfx950, "mfma.f16",  "v_mfma_f32_16x16x32_f16",     {16, 32, 16}, takes::f16,  {with_stream_k(large), with_stream_k(medium), direct, square_groups}},
    {gfx950, "mfma.bf16", "v_mfma_f32_16x16x32_bf16",    {16, 32, 16}, takes::bf16, {with_stream_k(large), with_stream_k(medium), gathered, direct, direct_by_4, square_groups, tiny_groups}},
    {gfx950, "mfma.fp8",  "v_mfma_f32_32x32x64_f8f6f4",  {32, 64, 64}, takes::ocp,  {with_stream_k(large_in_32s), with_stream_k(medium)}},
    {gfx950, "mfma.int8", "v_mfma_i32_16x16x64_i8",      {16, 64, 16}, takes::i8,   {with_stream_k(large), with_stream_k(medium)}},
    {gfx950, "mfma.fp8-blocks", "v_mfma_f32_16x16x32_{b}_{a}", {16, 32, 16}, takes::ocp, {promoting}, ScaleEncoding::f32, true},
    {gfx950, "mfma.fp8-rows", "v_mfma_f32_16x16x32_{b}_{a}", {16, 32, 16}, takes::ocp, {promoting}, ScaleEncoding::f32},
    {gfx950, "mfma.mxfp8", "v_mfma_scale_f32_32x32x64_f8f6f4", {32, 64, 64}, takes::ocp, {large_in_32s, medium}, ScaleEncoding::e8m0},
    {gfx950, "mfma.mxfp4", "v_mfma_scale_f32_32x32x64_f8f6f4", {32, 64, 32}, takes::fp4, {large_in_32s, medium}, ScaleEncoding::e8m0},
    {gfx950, "mfma.sp-f16",  "v_smfmac_f32_32x32x32_f16",     {32, 32, 32}, takes::f16,  {half_kept}},
    {gfx950, "mfma.sp-bf16", "v_smfmac_f32_32x32x32_bf16",    {32, 32, 32}, takes::bf16, {half_kept}},
    {gfx950, "mfma.sp-fp8",  "v_smfmac_f32_32x32x64_{a}_{b}", {32, 64, 32}, takes::ocp,  {half_kept}},
    {gfx950, "mfma.sp-int8", "v_smfmac_i32_32x32x64_i8",      {32, 64, 32}, takes::i8,   {half_kept}},
});
// clang-format on

inline constexpr auto instances = warp::instances_of<families>();

inline std::string mnemonic_of(int instance) {
  const warp::Instance& kernel = instances.at(instance);
  return core::with_elements(families.at(kernel.family).instruction, kernel.a, kernel.b);
}

inline core::Chiplets chiplets_of(int instance, int processors) {
  const warp::Instance& kernel = instances.at(instance);
  const int per_chiplet = families.at(kernel.family).architecture.processors_per_chiplet;
  if (per_chiplet == 0) return {};
  // A partitioned device has fewer chiplets, and a cut-down one slightly fewer processors on each.
  const int count = core::ceil_div(processors, per_chiplet);
  return {static_cast<std::uint32_t>(count),
          static_cast<std::uint32_t>(processors / count * kernel.shape.per_processor)};
}

}  // namespace polygemm::mfma
