// The atom for `mma.sp`. A step is 32 bytes of kept values, laid out as a dense A is, and the 64
// bytes of B that they multiply.
#pragma once

#include <cstdint>

#include "backends/cuda/lane_maps.hpp"
#include "backends/cuda/mma/atoms.cuh"

namespace polygemm::mma {

#define POLYGEMM_MMA_SP(shape, types, sum)                                                      \
  asm volatile(                                                                                 \
      "mma.sp::ordered_metadata.sync.aligned." shape ".row.col." types                          \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, 0;"      \
      : sum(d[0]), sum(d[1]), sum(d[2]), sum(d[3])                                              \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]), \
        "r"(positions))

template <Element A, Element B, class Sum>
POLYGEMM_DEVICE void sparse_mma_16x8(Sum* d, const std::uint32_t* a, const std::uint32_t* b,
                                     std::uint32_t positions) {
  using enum Element;
  if constexpr (A == f16) POLYGEMM_MMA_SP("m16n8k32", "f32.f16.f16.f32", "+f");
  if constexpr (A == bf16) POLYGEMM_MMA_SP("m16n8k32", "f32.bf16.bf16.f32", "+f");
  if constexpr (A == i8 && B == i8) POLYGEMM_MMA_SP("m16n8k64", "s32.s8.s8.s32", "+r");
  if constexpr (A == i8 && B == u8) POLYGEMM_MMA_SP("m16n8k64", "s32.s8.u8.s32", "+r");
  if constexpr (A == u8 && B == i8) POLYGEMM_MMA_SP("m16n8k64", "s32.u8.s8.s32", "+r");
  if constexpr (A == u8 && B == u8) POLYGEMM_MMA_SP("m16n8k64", "s32.u8.u8.s32", "+r");
  if constexpr (A == e4m3 && B == e4m3) POLYGEMM_MMA_SP("m16n8k64", "f32.e4m3.e4m3.f32", "+f");
  if constexpr (A == e4m3 && B == e5m2) POLYGEMM_MMA_SP("m16n8k64", "f32.e4m3.e5m2.f32", "+f");
  if constexpr (A == e5m2 && B == e4m3) POLYGEMM_MMA_SP("m16n8k64", "f32.e5m2.e4m3.f32", "+f");
  if constexpr (A == e5m2 && B == e5m2) POLYGEMM_MMA_SP("m16n8k64", "f32.e5m2.e5m2.f32", "+f");
}

#undef POLYGEMM_MMA_SP

template <Element First, Element Second>
struct SparseAtom : SixteenSquare<SumOf<First>> {
  static constexpr bool is_sparse = true;
  static constexpr int element_bytes = size_bytes(First);
  static constexpr int step_bytes = 64;
  static constexpr int steps = warp::tile_k_bytes / step_bytes;
  struct A {
    simt::Chunk kept;
    std::uint32_t positions;
  };
  struct B {
    simt::Chunk halves[2];
  };

  template <class Rows>
  static POLYGEMM_DEVICE A read_a(const Rows& rows, int step) {
    const auto word_at = [&](int row, int word) { return rows.positions(row, word); };
    return {NarrowFragments<First>::read_a(rows, step),
            cuda::positions_operand<element_bytes>(word_at, simt::lane(), step)};
  }
  template <class Rows>
  static POLYGEMM_DEVICE B read_b(const Rows& rows, int step) {
    const int byte = step * step_bytes + simt::lane() / 8 * core::chunk_bytes;
    return {{Squares::load(rows, simt::lane() % 8, byte),
             Squares::load(rows.eight_below(), simt::lane() % 8, byte)}};
  }

  static POLYGEMM_DEVICE void multiply(SumOf<First>* sums, const A& a, const B& b,
                                       warp::Turn /*turn*/) {
    sparse_mma_16x8<First, Second>(sums, a.kept.words, b.halves[0].words, a.positions);
    sparse_mma_16x8<First, Second>(sums + 4, a.kept.words, b.halves[1].words, a.positions);
  }
};

}  // namespace polygemm::mma
