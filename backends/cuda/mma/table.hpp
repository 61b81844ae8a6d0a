// The kernels that run the warp-level loop on NVIDIA GPUs: `mma.sync`, WMMA and plain FMA.
#pragma once

#include <array>
#include <cstdint>

#include "backends/common/warp/instances.hpp"
#include "backends/cuda/generations.hpp"

namespace polygemm::mma {

enum class AtomKind : std::uint8_t {
  narrow,
  fp8,
  f64_m8,
  f64_m16,
  fma,
  wmma,
  narrow_m8,  ///< Turing's instructions for packed integers.
  sparse,
  spread,  ///< FP8 and narrower on sm_120, with a byte for each code.
  packed,  ///< FP4 on sm_120, with two codes in each byte.
};

/// The range of GPU generations that have a family. The build compiles the families of one reach
/// together.
struct Reach {
  int least_sm;
  int most_sm = latest_sm;
  /// Hopper has faster kernels, and runs these only by name.
  bool is_testable_on_hopper = false;

  [[nodiscard]] constexpr bool has(int sm) const { return sm >= least_sm && sm <= most_sm; }
  friend constexpr bool operator==(const Reach&, const Reach&) = default;
};

// CMakeLists.txt lists these too.
namespace reaches {
inline constexpr Reach volta_and_turing{70, 75, true};
inline constexpr Reach turing{75, 75, true};
inline constexpr Reach ampere_and_ada{80, 89, true};
inline constexpr Reach ada{89, 89};
inline constexpr Reach from_ampere{80};
inline constexpr Reach from_ada{89};
inline constexpr Reach from_hopper{90};
inline constexpr Reach consumer_blackwell{120, 120};
}  // namespace reaches

/// How operands reach shared memory.
enum class Copy : std::uint8_t {
  chunks,     ///< By `cp.async`, from aligned K-major operands.
  elements,   ///< By `cp.async`, one wide element at a time, from any strides.
  boxes,      ///< By TMA, from aligned K-major operands.
  gathers,    ///< Through registers, from any strides.
  registers,  ///< Through registers, from aligned K-major operands.
  none,       ///< Not staged: the direct loop reads them from global memory.
};

inline constexpr int lanes = 32;
inline constexpr int barrier_bytes = 128;

struct Family {
  const char* name;
  AtomKind atom;
  Copy copy;
  Reach reach;
  const char* instruction;
  warp::FewOf<core::NativeElement> elements;
  warp::FewOf<warp::BlockShape> shapes;
  bool has_run = true;
  /// The block scales that the instruction applies.
  ScaleEncoding scales = ScaleEncoding::none;

  [[nodiscard]] constexpr bool stages_through_registers() const {
    return copy == Copy::gathers || copy == Copy::registers;
  }

  /// The GPUs with less shared memory have room for three stages.
  [[nodiscard]] constexpr int stages(const warp::BlockShape& shape) const {
    if (stages_through_registers()) return 2;
    if (reach != reaches::from_hopper) return 3;
    if (shape.m + shape.n < 128) return 6;
    return copy == Copy::boxes || shape.m + shape.n == 128 ? 4 : 3;
  }

  [[nodiscard]] constexpr int shared_bytes_of(const warp::BlockShape& shape) const {
    if (copy == Copy::none) return shape.split_bytes(atom == AtomKind::f64_m8 ? 8 : 4);
    const int row_bytes = atom == AtomKind::wmma ? warp::padded_row_bytes : warp::tile_k_bytes;
    const int a_row_bytes = atom == AtomKind::sparse ? warp::kept_row_bytes : row_bytes;
    return stages(shape) * (shape.m * a_row_bytes + shape.n * row_bytes) +
           (stages_through_registers() ? 0 : barrier_bytes);
  }

  /// The terms that share a scale.
  [[nodiscard]] constexpr int scale_depth() const {
    return (scales == ScaleEncoding::ue4m3 ? nvfp4 : mxfp8).block.depth;
  }
};

inline constexpr bool never_ran = false;

inline constexpr warp::BlockShape wide{128, 256, 2, 4, 1};
inline constexpr warp::BlockShape square{128, 128, 2, 2, 2};
inline constexpr warp::BlockShape square_of_8_warps{128, 128, 2, 4, 1};
/// Where FP8 is widened in registers, ptxas does so far ahead, and spills with any larger tile per
/// warp.
inline constexpr warp::BlockShape promoting{128, 64, 4, 2, 1};
/// Two padded stages of it fill Turing's shared memory.
inline constexpr warp::BlockShape short_square{96, 128, 2, 4, 1};
inline constexpr warp::BlockShape half_square{128, 64, 2, 2, 2};
inline constexpr warp::BlockShape small{64, 64, 2, 2, 2};
inline constexpr warp::BlockShape small_by_3{64, 64, 2, 2, 3};
inline constexpr warp::BlockShape flat{32, 64, 2, 2, 3};
inline constexpr warp::BlockShape narrow{64, 32, 2, 2, 3};
inline constexpr warp::BlockShape tiny{32, 32, 2, 2, 4};
inline constexpr warp::BlockShape small_gathered{64, 64, 2, 2, 3, warp::Access::gathered};
inline constexpr warp::BlockShape wide_gathered{64, 128, 2, 2, 2, warp::Access::gathered};
inline constexpr warp::BlockShape square_gathered{128, 128, 2, 4, 1, warp::Access::gathered};
inline constexpr warp::BlockShape half_gathered{128, 64, 4, 2, 1, warp::Access::gathered};
inline constexpr warp::BlockShape direct_by_4{16, 16, 1, 1, 4, warp::Access::usual, 4};
inline constexpr warp::BlockShape direct_by_16{16, 16, 1, 1, 1, warp::Access::usual, 16};
inline constexpr warp::BlockShape direct{16, 16, 1, 1, 6};
inline constexpr warp::BlockShape direct_promoting{16, 16, 1, 1, 4};
inline constexpr warp::BlockShape square_groups{128, 128, 2, 4, 1, warp::Access::grouped};
inline constexpr warp::BlockShape small_groups{64, 64, 2, 2, 2, warp::Access::grouped};
inline constexpr warp::BlockShape flat_groups{32, 64, 2, 2, 2, warp::Access::grouped};
inline constexpr warp::BlockShape tiny_groups{16, 16, 1, 1, 3, warp::Access::grouped};

// clang-format off
inline constexpr Family family_list[] = {
    {"mma.f16", AtomKind::narrow, Copy::chunks, reaches::from_ampere, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::f16, "f16"}}, {with_stream_k(wide), with_stream_k(square)}},
    {"mma.bf16", AtomKind::narrow, Copy::chunks, reaches::from_ampere, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::bf16, "bf16"}}, {with_stream_k(wide), with_stream_k(square)}},
    {"mma.tf32", AtomKind::narrow, Copy::chunks, reaches::from_ampere, "mma.sync.aligned.m16n8k8.row.col.f32.{a}.{b}.f32",
     {{Element::tf32, "tf32"}}, {with_stream_k(wide), with_stream_k(square)}},
    {"mma.f16-tma", AtomKind::narrow, Copy::boxes, reaches::from_hopper, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::f16, "f16"}}, {with_stream_k(wide)}},
    {"mma.bf16-tma", AtomKind::narrow, Copy::boxes, reaches::from_hopper, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::bf16, "bf16"}}, {with_stream_k(wide)}},
    {"mma.int8", AtomKind::narrow, Copy::chunks, reaches::from_ampere, "mma.sync.aligned.m16n8k32.row.col.s32.{a}.{b}.s32",
     {{Element::i8, "s8"}, {Element::u8, "u8"}}, {with_stream_k(square)}},
    {"mma.fp8", AtomKind::fp8, Copy::chunks, reaches::from_ada, "mma.sync.aligned.m16n8k32.row.col.f32.{a}.{b}.f32",
     {{Element::e4m3, "e4m3"}, {Element::e5m2, "e5m2"}}, {with_stream_k(promoting)}},
    {"mma.f64", AtomKind::f64_m16, Copy::elements, reaches::from_hopper, "mma.sync.aligned.m16n8k8.row.col.f64.{a}.{b}.f64",
     {{Element::f64, "f64"}}, {with_stream_k(square_of_8_warps), with_stream_k(half_square), small, flat, tiny}},
    {"mma.f64-tma", AtomKind::f64_m16, Copy::boxes, reaches::from_hopper, "mma.sync.aligned.m16n8k8.row.col.f64.{a}.{b}.f64",
     {{Element::f64, "f64"}}, {with_stream_k(square_of_8_warps), with_stream_k(half_square), small_by_3, flat, narrow, tiny}},
    {"mma.f64-m8", AtomKind::f64_m8, Copy::elements, reaches::from_ampere, "mma.sync.aligned.m8n8k4.row.col.f64.{a}.{b}.f64",
     {{Element::f64, "f64"}}, {with_stream_k(half_square)}},
    {"fma.f32", AtomKind::fma, Copy::elements, reaches::from_ampere, "fma.rn.f32",
     {{Element::f32, "f32"}}, {with_stream_k(square_of_8_warps), small}},
    {"fma.f32-tma", AtomKind::fma, Copy::boxes, reaches::from_hopper, "fma.rn.f32",
     {{Element::f32, "f32"}}, {with_stream_k(square_of_8_warps)}},
    {"mma.f16", AtomKind::narrow, Copy::none, reaches::from_ampere, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::f16, "f16"}}, {direct, direct_by_4, direct_by_16}},
    {"mma.bf16", AtomKind::narrow, Copy::none, reaches::from_ampere, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::bf16, "bf16"}}, {direct, direct_by_4, direct_by_16, tiny_groups}},
    {"mma.fp8", AtomKind::fp8, Copy::none, reaches::from_ada, "mma.sync.aligned.m16n8k32.row.col.f32.{a}.{b}.f32",
     {{Element::e4m3, "e4m3"}, {Element::e5m2, "e5m2"}}, {direct_promoting}},
    {"mma.f64-m8", AtomKind::f64_m8, Copy::none, reaches::from_ampere, "mma.sync.aligned.m8n8k4.row.col.f64.{a}.{b}.f64",
     {{Element::f64, "f64"}}, {direct, direct_by_4, direct_by_16, tiny_groups}},
    {"mma.f16", AtomKind::narrow, Copy::gathers, reaches::from_ampere, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::f16, "f16"}}, {small_gathered, square_groups}},
    {"mma.bf16", AtomKind::narrow, Copy::gathers, reaches::from_ampere, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::bf16, "bf16"}}, {small_gathered, wide_gathered, square_groups}},
    {"mma.f64", AtomKind::f64_m16, Copy::gathers, reaches::from_hopper, "mma.sync.aligned.m16n8k8.row.col.f64.{a}.{b}.f64",
     {{Element::f64, "f64"}}, {small_groups}},
    {"mma.f64-m8", AtomKind::f64_m8, Copy::gathers, reaches::from_ampere, "mma.sync.aligned.m8n8k4.row.col.f64.{a}.{b}.f64",
     {{Element::f64, "f64"}}, {small_groups}},
    {"fma.f32", AtomKind::fma, Copy::gathers, reaches::from_ampere, "fma.rn.f32",
     {{Element::f32, "f32"}}, {small_groups}},

    {"wmma.f16", AtomKind::wmma, Copy::registers, reaches::volta_and_turing, "wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32",
     {{Element::f16, "f16"}}, {square_of_8_warps, short_square, small}},
    {"wmma.f16", AtomKind::wmma, Copy::gathers, reaches::volta_and_turing, "wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32",
     {{Element::f16, "f16"}}, {flat_groups}},
    {"fma.f32", AtomKind::fma, Copy::gathers, reaches::volta_and_turing, "fma.rn.f32",
     {{Element::f32, "f32"}}, {square_gathered, flat_groups}},
    {"fma.f64", AtomKind::fma, Copy::gathers, reaches::volta_and_turing, "fma.rn.f64",
     {{Element::f64, "f64"}}, {half_gathered, flat_groups}},
    {"wmma.int8", AtomKind::wmma, Copy::registers, reaches::turing, "wmma.mma.sync.aligned.row.col.m16n16k16.s32.{a}.{b}.s32",
     {{Element::i8, "s8"}}, {short_square}},
    {"wmma.uint8", AtomKind::wmma, Copy::registers, reaches::turing, "wmma.mma.sync.aligned.row.col.m16n16k16.s32.{a}.{b}.s32",
     {{Element::u8, "u8"}}, {short_square}},
    {"mma.int4-m8", AtomKind::narrow_m8, Copy::registers, reaches::turing, "mma.sync.aligned.m8n8k32.row.col.s32.{a}.{b}.s32",
     {{Element::i4, "s4"}}, {square_of_8_warps}},
    {"mma.xor-m8", AtomKind::narrow_m8, Copy::registers, reaches::turing, "mma.sync.aligned.m8n8k128.row.col.s32.{a}.{b}.s32.xor.popc",
     {{Element::pm1, "b1"}}, {square_of_8_warps}},

    {"mma.int4", AtomKind::narrow, Copy::chunks, reaches::ampere_and_ada, "mma.sync.aligned.m16n8k64.row.col.s32.{a}.{b}.s32",
     {{Element::i4, "s4"}}, {square_of_8_warps}},
    {"mma.and", AtomKind::narrow, Copy::chunks, reaches::ampere_and_ada, "mma.sync.aligned.m16n8k256.row.col.s32.{a}.{b}.s32.and.popc",
     {{Element::b1, "b1"}}, {square_of_8_warps}},
    {"mma.xor", AtomKind::narrow, Copy::chunks, reaches::ampere_and_ada, "mma.sync.aligned.m16n8k256.row.col.s32.{a}.{b}.s32.xor.popc",
     {{Element::pm1, "b1"}}, {square_of_8_warps}},
    {"mma.f16", AtomKind::narrow, Copy::chunks, reaches::ampere_and_ada, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::f16, "f16"}}, {small}},
    {"mma.bf16", AtomKind::narrow, Copy::chunks, reaches::ampere_and_ada, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::bf16, "bf16"}}, {small}},
    {"mma.fp8", AtomKind::fp8, Copy::chunks, reaches::ada, "mma.sync.aligned.m16n8k32.row.col.f32.{a}.{b}.f32",
     {{Element::e4m3, "e4m3"}, {Element::e5m2, "e5m2"}}, {with_stream_k(square_of_8_warps)}, never_ran},

    {"mma.sp-f16", AtomKind::sparse, Copy::registers, reaches::ampere_and_ada, "mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.{a}.{b}.f32",
     {{Element::f16, "f16"}}, {square_of_8_warps}},
    {"mma.sp-bf16", AtomKind::sparse, Copy::registers, reaches::ampere_and_ada, "mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.{a}.{b}.f32",
     {{Element::bf16, "bf16"}}, {square_of_8_warps}},
    {"mma.sp-int8", AtomKind::sparse, Copy::registers, reaches::ampere_and_ada, "mma.sp::ordered_metadata.sync.aligned.m16n8k64.row.col.s32.{a}.{b}.s32",
     {{Element::i8, "s8"}, {Element::u8, "u8"}}, {square_of_8_warps}},
    {"mma.sp-fp8", AtomKind::sparse, Copy::registers, reaches::ada, "mma.sp::ordered_metadata.sync.aligned.m16n8k64.row.col.f32.{a}.{b}.f32",
     {{Element::e4m3, "e4m3"}, {Element::e5m2, "e5m2"}}, {promoting}, never_ran},

    {"mma.fp6", AtomKind::spread, Copy::boxes, reaches::consumer_blackwell, "mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.{a}.{b}.f32",
     {{Element::e3m2, "e3m2"}}, {square_of_8_warps}, never_ran},
    {"mma.fp6-e2m3", AtomKind::spread, Copy::boxes, reaches::consumer_blackwell, "mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.{a}.{b}.f32",
     {{Element::e2m3, "e2m3"}}, {square_of_8_warps}, never_ran},
    {"mma.fp4", AtomKind::spread, Copy::boxes, reaches::consumer_blackwell, "mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.{a}.{b}.f32",
     {{Element::e2m1, "e2m1"}}, {square_of_8_warps}, never_ran},
    {"mma.mxfp8", AtomKind::spread, Copy::boxes, reaches::consumer_blackwell, "mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.{a}.{b}.f32.ue8m0",
     {{Element::e4m3, "e4m3"}, {Element::e5m2, "e5m2"}}, {square_of_8_warps}, never_ran, ScaleEncoding::e8m0},
    {"mma.mxfp6", AtomKind::spread, Copy::boxes, reaches::consumer_blackwell, "mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.{a}.{b}.f32.ue8m0",
     {{Element::e3m2, "e3m2"}}, {square_of_8_warps}, never_ran, ScaleEncoding::e8m0},
    {"mma.mxfp6-e2m3", AtomKind::spread, Copy::boxes, reaches::consumer_blackwell, "mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.{a}.{b}.f32.ue8m0",
     {{Element::e2m3, "e2m3"}}, {square_of_8_warps}, never_ran, ScaleEncoding::e8m0},
    {"mma.mxfp4", AtomKind::packed, Copy::boxes, reaches::consumer_blackwell, "mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.scale_vec::2X.f32.{a}.{b}.f32.ue8m0",
     {{Element::e2m1, "e2m1"}}, {square_of_8_warps}, never_ran, ScaleEncoding::e8m0},
    {"mma.nvfp4", AtomKind::packed, Copy::boxes, reaches::consumer_blackwell, "mma.sync.aligned.m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.{a}.{b}.f32.ue4m3",
     {{Element::e2m1, "e2m1"}}, {square_of_8_warps}, never_ran, ScaleEncoding::ue4m3},
};
// clang-format on

/// The array has a name of its own for the same reason as `generation_list`.
inline constexpr auto families = std::to_array(family_list);
inline constexpr auto instances = warp::instances_of<families>();

}  // namespace polygemm::mma
