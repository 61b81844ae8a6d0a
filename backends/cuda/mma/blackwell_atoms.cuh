// The atoms of sm_120 for FP6, FP4 and block scales. Their lane layouts are those of FP8.
//
// Under the kinds `f8f6f4` and `mxf8f6f4` each code takes a byte. TMA leaves sixteen packed codes
// at the start of each chunk of the stage, and `ldmatrix` spreads them over it.
#pragma once

#include <cstdint>

#include "backends/cuda/mma/atoms.cuh"

namespace polygemm::mma {

#define POLYGEMM_SPREAD(packing)                                                                 \
  asm volatile("ldmatrix.sync.aligned.m8n16.x4.shared.b8x16." packing " {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])                  \
               : "r"(rows.shared.address_of(rows.offset_of(row, byte)))                          \
               : "memory")

template <Element E>
struct SpreadSquares {
  template <class Rows>
  static POLYGEMM_DEVICE simt::Chunk load(const Rows& rows, int row, int byte) {
    simt::Chunk words;
    if constexpr (size_bytes(E) > 0) {
      words = Squares::load(rows, row, byte);
    } else if constexpr (E == Element::e2m1) {
      POLYGEMM_SPREAD("b4x16_p64");
      // The instruction wants these in the middle of their bytes.
      POLYGEMM_UNROLL
      for (std::uint32_t& word : words.words) word <<= 2;
    } else {
      POLYGEMM_SPREAD("b6x16_p32");
    }
    return words;
  }
};

#undef POLYGEMM_SPREAD

/// A register of scales, the first of its bytes to use, and which of each four lanes supply them.
struct ScaleOperand {
  std::uint32_t codes;
  std::uint16_t byte;
  std::uint16_t lanes;
};

#define POLYGEMM_FRAGMENTS " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}"
#define POLYGEMM_SUMS "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
#define POLYGEMM_CODES "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])
#define POLYGEMM_MMA(types)                                                \
  asm volatile("mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32." types \
               ".f32" POLYGEMM_FRAGMENTS ";"                               \
               : POLYGEMM_SUMS                                             \
               : POLYGEMM_CODES)
#define POLYGEMM_SCALED_MMA(shape, kind, vector, types)                                           \
  asm volatile("mma.sync.aligned." shape ".row.col.kind::" kind ".block_scale.scale_vec::" vector \
               ".f32." types POLYGEMM_FRAGMENTS ", {%10}, {%11, %12}, {%13}, {%14, %15};"         \
               : POLYGEMM_SUMS                                                                    \
               : POLYGEMM_CODES, "r"(first.codes), "h"(first.byte), "h"(first.lanes),             \
                 "r"(second.codes), "h"(second.byte), "h"(second.lanes))
#define POLYGEMM_MX(types) POLYGEMM_SCALED_MMA("m16n8k32", "mxf8f6f4", "1X", types ".f32.ue8m0")

template <Element First, Element Second>
struct SpreadAtom : NarrowFragments<First, SpreadSquares<First>> {
  static_assert(size_bits(First) == size_bits(Second));
  static constexpr int loaded_row_bytes = warp::tile_k_bytes * size_bits(First) / 8;

  static POLYGEMM_DEVICE void multiply(float* sums, const simt::Chunk& first,
                                       const simt::Chunk& second, warp::Turn /*turn*/) {
    POLYGEMM_UNROLL
    for (int half = 0; half < 2; ++half) {
      float* const d = sums + 4 * half;
      const std::uint32_t* const a = first.words;
      const std::uint32_t* const b = second.words + 2 * half;
      if constexpr (First == Element::e3m2) POLYGEMM_MMA("e3m2.e3m2");
      if constexpr (First == Element::e2m3) POLYGEMM_MMA("e2m3.e2m3");
      if constexpr (First == Element::e2m1) POLYGEMM_MMA("e2m1.e2m1");
    }
  }

  static POLYGEMM_DEVICE void multiply_half(float* d, const std::uint32_t* a,
                                            const std::uint32_t* b, ScaleOperand first,
                                            ScaleOperand second) {
    using enum Element;
    if constexpr (First == e4m3 && Second == e4m3) POLYGEMM_MX("e4m3.e4m3");
    if constexpr (First == e4m3 && Second == e5m2) POLYGEMM_MX("e4m3.e5m2");
    if constexpr (First == e5m2 && Second == e4m3) POLYGEMM_MX("e5m2.e4m3");
    if constexpr (First == e5m2 && Second == e5m2) POLYGEMM_MX("e5m2.e5m2");
    if constexpr (First == e3m2) POLYGEMM_MX("e3m2.e3m2");
    if constexpr (First == e2m3) POLYGEMM_MX("e2m3.e2m3");
  }
};

template <ScaleEncoding Scales>
struct PackedAtom : NarrowFragments<Element::e2m1> {
  static POLYGEMM_DEVICE void multiply_half(float* d, const std::uint32_t* a,
                                            const std::uint32_t* b, ScaleOperand first,
                                            ScaleOperand second) {
    if constexpr (Scales == ScaleEncoding::e8m0) {
      POLYGEMM_SCALED_MMA("m16n8k64", "mxf4", "2X", "e2m1.e2m1.f32.ue8m0");
    } else {
      POLYGEMM_SCALED_MMA("m16n8k64", "mxf4nvf4", "4X", "e2m1.e2m1.f32.ue4m3");
    }
  }
};

#undef POLYGEMM_MX
#undef POLYGEMM_SCALED_MMA
#undef POLYGEMM_MMA
#undef POLYGEMM_CODES
#undef POLYGEMM_SUMS
#undef POLYGEMM_FRAGMENTS

}  // namespace polygemm::mma
