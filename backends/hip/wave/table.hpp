// The kernels that run the warp-level loops on AMD GPUs, whose word for a warp is a wave.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "backends/common/warp/instances.hpp"
#include "backends/hip/architectures.hpp"
#include "core/base/text.hpp"

namespace polygemm::wave {

/// Offsets inside a tile are 31-bit, and leave room for one more line.
inline constexpr std::int64_t tile_reach_bytes = (std::int64_t{1} << 31) - 4096;

/// The layout of E8M0 scales, in which 32 rows have a line of the cache for each instruction.
inline constexpr core::ScaleTiling mx_tiling{32, 4};

/// `side` x `side` sums over `depth` terms, which keep one of four SIMDs busy for `cycles`.
struct InstructionShape {
  int side;
  int depth;
  int cycles;
};

/// FP32 scales are applied between instructions, and E8M0 ones by the instruction.
struct Scales {
  ScaleEncoding encoding = ScaleEncoding::none;
  int depth = 0;
  bool columns_share = false;  ///< One scale serves all the columns of a wave.
};

inline constexpr Scales by_blocks{ScaleEncoding::f32, 128, true};
inline constexpr Scales by_rows{ScaleEncoding::f32, 128};
inline constexpr Scales by_32s{ScaleEncoding::f32, 32};
inline constexpr Scales mx{ScaleEncoding::e8m0, 32};

struct Family {
  Architecture architecture;
  const char* name;
  /// The dense atom hands the instruction B first, so `{b}` leads.
  const char* instruction;
  InstructionShape shape;
  warp::FewOf<core::NativeElement> elements;

  warp::FewOf<warp::BlockShape> shapes;
  Scales scales{};
  /// Each lane widens its elements to the FP32 that the instruction takes.
  bool widens = false;

  [[nodiscard]] constexpr bool is_sparse() const {
    return std::string_view(instruction).starts_with("v_smfmac");
  }
  [[nodiscard]] constexpr bool is_fma() const {
    return std::string_view(instruction).starts_with("v_fma");
  }
};

/// The groups of lanes among which an instruction's terms are shared.
constexpr int groups_of(const Family& family) {
  const Architecture& own = family.architecture;
  return own.unit == MatrixUnit::rdna3_wmma ? 1 : own.lanes / family.shape.side;
}

/// The element that the instruction sees.
constexpr Element multiplied(const Family& family, Element stored) {
  if (family.widens) return Element::f32;
  return stored == Element::u8 && family.architecture.unit == MatrixUnit::mfma ? Element::i8
                                                                               : stored;
}

/// Two waves on each SIMD, with half of its registers each.
inline constexpr warp::BlockShape largest{256, 256, 2, 4, 1};
inline constexpr warp::BlockShape wide{192, 256, 2, 4, 1};
/// One wave on each SIMD, with nearly all of its registers. If it had to change an operand on its
/// way to LDS, the compiler would shuffle its sums.
inline constexpr warp::BlockShape large{224, 256, 2, 2, 1};
/// The smaller ones leave room for more blocks, whose waves take turns.
inline constexpr warp::BlockShape medium{128, 128, 2, 2, 2};

/// For a small M, where the pace is that of B's way from memory.
inline constexpr warp::BlockShape thin{32, 128, 1, 4, 3};
/// With their scales, two stages of these fill 64 KiB.
inline constexpr warp::BlockShape promoting{96, 128, 2, 2, 1};
inline constexpr warp::BlockShape promoting_in_32s{96, 128, 1, 4, 1};
inline constexpr warp::BlockShape thin_promoting{32, 128, 1, 4, 1};
/// Two stages of it fill 64 KiB.
inline constexpr warp::BlockShape half_kept{192, 128, 2, 2, 1};
inline constexpr warp::BlockShape small{64, 64, 2, 2, 3};
inline constexpr warp::BlockShape direct{16, 16, 1, 1, 4};
inline constexpr warp::BlockShape direct_by_4{16, 16, 1, 1, 4, warp::Access::usual, 4};
inline constexpr warp::BlockShape gathered{64, 64, 2, 2, 2, warp::Access::gathered};
inline constexpr warp::BlockShape square_groups{64, 64, 2, 2, 2, warp::Access::grouped};
inline constexpr warp::BlockShape tiny_groups{16, 16, 1, 1, 2, warp::Access::grouped};

/// For eight waves of 32 lanes. RDNA 3 holds each operand twice, and has room only for the second.
inline constexpr warp::BlockShape medium_32{128, 128, 2, 4, 1, warp::Access::gathered};
inline constexpr warp::BlockShape half_32{128, 64, 4, 2, 1, warp::Access::gathered};
inline constexpr warp::BlockShape small_32{64, 64, 4, 2, 1, warp::Access::gathered};
inline constexpr warp::BlockShape groups_32{64, 64, 4, 2, 1, warp::Access::grouped};
inline constexpr warp::BlockShape flat_groups_32{32, 64, 4, 2, 1, warp::Access::grouped};

/// With stream-K, for the operands of every BLAS call.
constexpr warp::BlockShape blas(warp::BlockShape shape) {
  return with_mn_major(with_stream_k(shape));
}

namespace takes {
using Elements = warp::FewOf<core::NativeElement>;
inline constexpr Elements f64{{Element::f64, "f64"}};
inline constexpr Elements f32{{Element::f32, "f32"}};
inline constexpr Elements tf32{{Element::tf32, "xf32"}};
inline constexpr Elements f16{{Element::f16, "f16"}};
inline constexpr Elements bf16{{Element::bf16, "bf16"}};
inline constexpr Elements i8{{Element::i8, "i8"}};
inline constexpr Elements bytes{{Element::i8, "i8"}, {Element::u8, "i8"}};
inline constexpr Elements fnuz{{Element::e4m3fnuz, "fp8"}, {Element::e5m2fnuz, "bf8"}};
inline constexpr Elements ocp{{Element::e4m3, "fp8"}, {Element::e5m2, "bf8"}};
inline constexpr Elements fp4{{Element::e2m1, "fp4"}};
}  // namespace takes

// clang-format off
inline constexpr auto families = std::to_array<Family>({
    {gfx90a, "mfma.f64",  "v_mfma_f64_16x16x4f64",       {16, 4, 32},  takes::f64,  {blas(medium), small, direct, direct_by_4, square_groups, tiny_groups}},
    {gfx90a, "mfma.f32",  "v_mfma_f32_16x16x4f32",       {16, 4, 32},  takes::f32,  {blas(medium), direct, square_groups}},
    {gfx90a, "mfma.f16",  "v_mfma_f32_16x16x16f16",      {16, 16, 32}, takes::f16,  {with_stream_k(large), blas(wide), blas(medium), thin, gathered, direct, square_groups}},
    {gfx90a, "mfma.bf16", "v_mfma_f32_16x16x16bf16_1k",  {16, 16, 32}, takes::bf16, {with_stream_k(large), blas(wide), blas(medium), thin, gathered, direct, direct_by_4, square_groups, tiny_groups}},
    // The two above flush subnormals. These keep them, at the speed of FP32.
    {gfx90a, "mfma.f16-wide",  "v_mfma_f32_16x16x4f32",  {16, 4, 32},  takes::f16,  {with_mn_major(small), direct, square_groups}, {}, true},
    {gfx90a, "mfma.bf16-wide", "v_mfma_f32_16x16x4f32",  {16, 4, 32},  takes::bf16, {with_mn_major(small), direct, square_groups}, {}, true},
    {gfx90a, "mfma.int8", "v_mfma_i32_16x16x16i8",       {16, 16, 32}, takes::bytes, {with_stream_k(medium), thin}},
    {gfx90a, "mfma.bf16-rows", "v_mfma_f32_16x16x16bf16_1k", {16, 16, 32}, takes::bf16, {promoting, thin_promoting}, by_32s},

    {gfx942, "mfma.f64",  "v_mfma_f64_16x16x4_f64",      {16, 4, 32},  takes::f64,  {blas(medium), small, direct, direct_by_4, square_groups, tiny_groups}},
    {gfx942, "mfma.f32",  "v_mfma_f32_16x16x4_f32",      {16, 4, 32},  takes::f32,  {blas(medium), direct, square_groups}},
    {gfx942, "mfma.xf32", "v_mfma_f32_16x16x8_xf32",     {16, 8, 16},  takes::tf32, {with_stream_k(large), with_stream_k(medium)}},
    {gfx942, "mfma.f16",  "v_mfma_f32_16x16x16_f16",     {16, 16, 16}, takes::f16,  {with_stream_k(large), blas(wide), blas(medium), thin, gathered, direct, square_groups}},
    {gfx942, "mfma.bf16", "v_mfma_f32_16x16x16_bf16",    {16, 16, 16}, takes::bf16, {with_stream_k(large), blas(wide), blas(medium), thin, gathered, direct, direct_by_4, square_groups, tiny_groups}},
    {gfx942, "mfma.fp8",  "v_mfma_f32_16x16x32_{b}_{a}", {16, 32, 16}, takes::fnuz, {with_stream_k(large), with_stream_k(medium), thin}},
    {gfx942, "mfma.int8", "v_mfma_i32_16x16x32_i8",      {16, 32, 16}, takes::i8,   {with_stream_k(large)}},
    {gfx942, "mfma.int8", "v_mfma_i32_16x16x32_i8",      {16, 32, 16}, takes::bytes, {with_stream_k(wide), with_stream_k(medium), thin}},
    {gfx942, "mfma.fp8-blocks", "v_mfma_f32_16x16x32_{b}_{a}", {16, 32, 16}, takes::fnuz, {promoting}, by_blocks},
    {gfx942, "mfma.fp8-rows", "v_mfma_f32_16x16x32_{b}_{a}", {16, 32, 16}, takes::fnuz, {promoting, thin_promoting}, by_rows},
    {gfx942, "mfma.mxfp8",     "v_mfma_f32_32x32x16_{b}_{a}", {32, 16, 32}, takes::fnuz, {promoting_in_32s, thin_promoting}, by_32s},
    {gfx942, "mfma.bf16-rows", "v_mfma_f32_16x16x16_bf16",    {16, 16, 16}, takes::bf16, {promoting}, by_32s},
    {gfx942, "mfma.sp-f16",  "v_smfmac_f32_32x32x16_f16",     {32, 16, 32}, takes::f16,  {half_kept}},
    {gfx942, "mfma.sp-bf16", "v_smfmac_f32_32x32x16_bf16",    {32, 16, 32}, takes::bf16, {half_kept}},
    {gfx942, "mfma.sp-fp8",  "v_smfmac_f32_32x32x32_{a}_{b}", {32, 32, 32}, takes::fnuz, {half_kept}},
    {gfx942, "mfma.sp-int8", "v_smfmac_i32_32x32x32_i8",      {32, 32, 32}, takes::i8,   {half_kept}},

    {gfx950, "mfma.f64",  "v_mfma_f64_16x16x4_f64",      {16, 4, 64},  takes::f64,  {blas(medium), small, direct, direct_by_4, square_groups, tiny_groups}},
    {gfx950, "mfma.f32",  "v_mfma_f32_16x16x4_f32",      {16, 4, 32},  takes::f32,  {blas(medium), direct, square_groups}},
    {gfx950, "mfma.f16",  "v_mfma_f32_16x16x32_f16",     {16, 32, 16}, takes::f16,  {blas(largest), blas(medium), thin, gathered, direct, square_groups}},
    {gfx950, "mfma.bf16", "v_mfma_f32_16x16x32_bf16",    {16, 32, 16}, takes::bf16, {blas(largest), blas(medium), thin, gathered, direct, direct_by_4, square_groups, tiny_groups}},
    {gfx950, "mfma.fp8",  "v_mfma_f32_16x16x128_f8f6f4",  {16, 128, 32}, takes::ocp,  {blas(largest), with_stream_k(medium), thin}},
    {gfx950, "mfma.int8", "v_mfma_i32_16x16x64_i8",      {16, 64, 16}, takes::bytes, {with_stream_k(largest), with_stream_k(medium), thin}},
    {gfx950, "mfma.fp8-blocks", "v_mfma_f32_16x16x128_f8f6f4", {16, 128, 32}, takes::ocp, {largest, medium}, by_blocks},
    {gfx950, "mfma.fp8-rows",   "v_mfma_f32_16x16x128_f8f6f4", {16, 128, 32}, takes::ocp, {largest, medium, thin}, by_rows},
    {gfx950, "mfma.bf16-rows",  "v_mfma_f32_16x16x32_bf16",    {16, 32, 16}, takes::bf16, {medium}, by_32s},
    {gfx950, "mfma.mxfp8", "v_mfma_scale_f32_16x16x128_f8f6f4", {16, 128, 32}, takes::ocp, {largest, medium, thin}, mx},
    {gfx950, "mfma.mxfp4", "v_mfma_scale_f32_16x16x128_f8f6f4", {16, 128, 16}, takes::fp4, {with_mn_major(largest), medium, thin}, mx},
    {gfx950, "mfma.sp-f16",  "v_smfmac_f32_32x32x32_f16",     {32, 32, 32}, takes::f16,  {half_kept}},
    {gfx950, "mfma.sp-bf16", "v_smfmac_f32_32x32x32_bf16",    {32, 32, 32}, takes::bf16, {half_kept}},
    {gfx950, "mfma.sp-fp8",  "v_smfmac_f32_32x32x64_{a}_{b}", {32, 64, 32}, takes::ocp,  {half_kept}},
    {gfx950, "mfma.sp-int8", "v_smfmac_i32_32x32x64_i8",      {32, 64, 32}, takes::i8,   {half_kept}},

    {gfx1100, "fma.f64",   "v_fma_f64",                        {8, 1, 64},    takes::f64,   {small_32, flat_groups_32}},
    {gfx1100, "fma.f32",   "v_fma_f32",                        {8, 1, 2},     takes::f32,   {small_32, groups_32}},
    {gfx1100, "wmma.f16",  "v_wmma_f32_16x16x16_f16",          {16, 16, 32},  takes::f16,   {half_32, groups_32}},
    {gfx1100, "wmma.bf16", "v_wmma_f32_16x16x16_bf16",         {16, 16, 32},  takes::bf16,  {half_32, groups_32}},
    {gfx1100, "wmma.int8", "v_wmma_i32_16x16x16_iu8",          {16, 16, 32},  takes::bytes, {half_32}},

    {gfx1201, "fma.f64",   "v_fma_f64",                        {8, 1, 64},    takes::f64,   {small_32, flat_groups_32}},
    {gfx1201, "fma.f32",   "v_fma_f32",                        {8, 1, 2},     takes::f32,   {small_32, groups_32}},
    {gfx1201, "wmma.f16",  "v_wmma_f32_16x16x16_f16",          {16, 16, 16},  takes::f16,   {medium_32, groups_32}},
    {gfx1201, "wmma.bf16", "v_wmma_f32_16x16x16_bf16",         {16, 16, 16},  takes::bf16,  {medium_32, groups_32}},
    {gfx1201, "wmma.fp8",  "v_wmma_f32_16x16x16_{b}_{a}",      {16, 16, 8},   takes::ocp,   {medium_32}},
    {gfx1201, "wmma.int8", "v_wmma_i32_16x16x16_iu8",          {16, 16, 8},   takes::bytes, {medium_32}},

    {gfx1250, "fma.f64",   "v_fma_f64",                        {8, 1, 64},    takes::f64,   {small_32, flat_groups_32}},
    {gfx1250, "wmma.f32",  "v_wmma_f32_16x16x4_f32",           {16, 4, 16},   takes::f32,   {medium_32, groups_32}},
    {gfx1250, "wmma.f16",  "v_wmma_f32_16x16x32_f16",          {16, 32, 8},   takes::f16,   {medium_32, groups_32}},
    {gfx1250, "wmma.bf16", "v_wmma_f32_16x16x32_bf16",         {16, 32, 8},   takes::bf16,  {medium_32, groups_32}},
    {gfx1250, "wmma.fp8",  "v_wmma_f32_16x16x64_{b}_{a}",      {16, 64, 4},   takes::ocp,   {medium_32}},
    {gfx1250, "wmma.int8", "v_wmma_i32_16x16x64_iu8",          {16, 64, 16},  takes::bytes, {medium_32}},

    {gfx1251, "wmma.f64",  "v_wmma_f64_16x16x4_f64",           {16, 4, 16},   takes::f64,   {small_32, groups_32}},
    {gfx1251, "wmma.f32",  "v_wmma_f32_16x16x4_f32",           {16, 4, 16},   takes::f32,   {medium_32, groups_32}},
    {gfx1251, "wmma.f16",  "v_wmma_f32_16x16x32_f16",          {16, 32, 16},  takes::f16,   {medium_32, groups_32}},
    {gfx1251, "wmma.bf16", "v_wmma_f32_16x16x32_bf16",         {16, 32, 16},  takes::bf16,  {medium_32, groups_32}},
    {gfx1251, "wmma.fp8",  "v_wmma_f32_16x16x64_{b}_{a}",      {16, 64, 16},  takes::ocp,   {medium_32}},
    {gfx1251, "wmma.int8", "v_wmma_i32_16x16x64_iu8",          {16, 64, 32},  takes::bytes, {medium_32}},
});
// clang-format on

inline constexpr auto instances = warp::instances_of<families>();

/// Whether its main loop is `TwoStageLoop`.
constexpr bool has_two_stages(const warp::Instance& kernel) {
  const Family& family = families[kernel.family];
  return family.scales.encoding != ScaleEncoding::none ||
         (family.architecture.loads_to_lds && size_bits(kernel.a.element) <= 16 &&
          !family.is_sparse() && !kernel.shape.takes_any_operand());
}

/// Unsigned bytes must pass through registers, where they get their offset.
constexpr bool loads_to_lds(const warp::Instance& kernel) {
  return has_two_stages(kernel) && families[kernel.family].architecture.loads_to_lds &&
         kernel.a.element != Element::u8 && kernel.b.element != Element::u8;
}

/// The others branch on their operands' layouts and wait on memory, so their code has no one pace.
constexpr bool has_pace(const warp::Instance& kernel) {
  return !kernel.shape.takes_any_operand() && !families[kernel.family].is_sparse();
}

inline std::string name_of(const warp::Instance& kernel) {
  const Family& family = families.at(kernel.family);
  return core::text(warp::name_of(family.name, kernel.shape), ".", family.architecture.name);
}

inline std::string mnemonic_of(int instance) {
  const warp::Instance& kernel = instances.at(instance);
  return core::with_elements(families.at(kernel.family).instruction, kernel.a, kernel.b);
}

inline core::Chiplets chiplets_of(const Architecture& architecture, const warp::BlockShape& shape,
                                  int processors) {
  const int per_chiplet = architecture.processors_per_chiplet;
  if (per_chiplet == 0) return {};
  // A partitioned device has fewer chiplets, and a cut-down one slightly fewer processors on each.
  const int count = core::ceil_div(processors, per_chiplet);
  return {static_cast<std::uint32_t>(count),
          static_cast<std::uint32_t>(processors / count * shape.per_processor)};
}

}  // namespace polygemm::wave
