// Widens weights to BF16, two at a time, in registers.
//
// Each kind holds a lane's 32 weights of one row. Its `pair(eight, index)` gives weights `index`
// and `index + 4` of one of their four eights.
#pragma once

#include <cstdint>

#include "backends/common/simt.hpp"
#include "backends/cuda/skinny/table.hpp"
#include "polygemm/format.hpp"

namespace polygemm::skinny {

POLYGEMM_DEVICE std::uint32_t multiply_pairs(std::uint32_t first, std::uint32_t second) {
  std::uint32_t product;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(product) : "r"(first), "r"(second), "r"(0x80008000));
  return product;
}

/// E2M1, with scales of one byte.
template <ScaleEncoding Scales, int LoweredBits>
struct FoldedWeights {
  static constexpr int lowered_bits = LoweredBits;
  static constexpr std::uint32_t raised_bits = 126 - lowered_bits;
  static constexpr std::uint32_t least_e8m0 = 2 + lowered_bits;
  static constexpr std::uint32_t usual =
      Scales == ScaleEncoding::e8m0 ? 254 - raised_bits - least_e8m0 : 0;

  simt::Chunk chunk;
  std::uint32_t codes;

  /// One integer multiply moves their
  /// signs and other bits into BF16's fields, where they read as the weight over 2^126.
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t pair(int word, int index) const {
    const std::uint32_t low = index < 2 ? chunk.words[word] : chunk.words[word] >> 8;
    const std::uint32_t spread =
        index % 2 == 0 ? (low & 0x000f000f) * 0x1040 : (low & 0x00f000f0) * 0x104;
    return multiply_pairs(spread & 0x81c081c0, scales_of(word));
  }

  /// At most `usual` if, under these scales, `pair` gives an exact normal number or zero for any
  /// weight.
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t oddity() const {
    // For ue4m3, this detects a sign or a NaN in either byte.
    return Scales == ScaleEncoding::e8m0 ? codes - least_e8m0 : (codes | (codes + 0x0101)) & 0x8080;
  }

  /// Whether `pair` may be wrong for these weights. A tiny scale does no harm to zeros.
  [[nodiscard]] POLYGEMM_DEVICE bool is_inexact() const {
    const std::uint32_t any = chunk.words[0] | chunk.words[1] | chunk.words[2] | chunk.words[3];
    const bool is_harmless =
        Scales == ScaleEncoding::e8m0 && codes < least_e8m0 && (any & 0x77777777) == 0;
    return oddity() > usual && !is_harmless;
  }

 private:
  static constexpr std::uint32_t binade = 0x00800080;

  /// The scale times 2^raised_bits, as BF16, in both halves of the word.
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t scales_of(int word) const {
    if constexpr (Scales == ScaleEncoding::e8m0) return (codes + raised_bits) * binade;
    const std::uint32_t moved = (word < 2 ? codes & 0xff : codes >> 8) * 0x00100010;
    return multiply_pairs(multiply_pairs(moved, (127 + 120) * binade),
                          (127 + raised_bits) * binade);
  }
};

/// Any element that BF16 holds, without its scales.
template <Element E>
struct PlainWeights {
  simt::Chunk chunks[size_bits(E) / 4];

  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t pair(int eight, int index) const {
    if constexpr (E == Element::i4) {
      // In the fraction of 128, a code with its sign flipped reads as 136 more than its value.
      const std::uint32_t codes = chunks[0].words[eight] >> 4 * index;
      return difference(masked_and_flipped(codes, 0x000f000f, 0x43084308), 0x43084308);
    } else {
      const std::uint32_t* const words = chunks[eight / 2].words + eight % 2 * 2;
      if constexpr (E == Element::i8) {
        // The other bits make 128 more than their value, and the sign makes 128 or 256.
        const std::uint32_t codes = __byte_perm(words[0], words[1], 0x0400 + 0x0101 * index);
        return difference(masked_and_flipped(codes, 0x007f007f, 0x43004300),
                          masked_and_flipped(codes, 0x00800080, 0x43004300));
      } else {
        // So few bits of an FP32 are set that its upper half is the same number.
        return __byte_perm(as_f32(words[0], index), as_f32(words[1], index), 0x7632);
      }
    }
  }

 private:
  static POLYGEMM_DEVICE std::uint32_t masked_and_flipped(std::uint32_t word, std::uint32_t mask,
                                                          std::uint32_t flips) {
    std::uint32_t result;
    asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(word), "r"(mask), "r"(flips));
    return result;
  }

  static POLYGEMM_DEVICE std::uint32_t difference(std::uint32_t first, std::uint32_t second) {
    constexpr std::uint32_t minus_ones = 0xbf80bf80;
    std::uint32_t result;
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(second), "r"(minus_ones), "r"(first));
    return result;
  }

  /// One of a word's four FP8 codes. It goes through FP16, which keeps infinities and NaN.
  static POLYGEMM_DEVICE std::uint32_t as_f32(std::uint32_t word, int index) {
    std::uint32_t halves = __byte_perm(word, 0, index < 2 ? 0x1404 : 0x3424);
    float gain = 1;
    if constexpr (E == Element::e4m3) {
#if __CUDA_ARCH__ >= 890
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;"
          : "=r"(halves)
          : "h"(static_cast<std::uint16_t>(word >> index / 2 * 16)));
#else
      const std::uint32_t magnitudes = halves & 0x7f007f00;
      halves = (halves & 0x80008000) | magnitudes >> 1 | __vcmpeq2(magnitudes, 0x7f007f00);
      gain = 256;
#endif
    }
    const float number = simt::from_f16(static_cast<std::uint16_t>(halves >> index % 2 * 16));
    return __float_as_uint(gain == 1 ? number : number * gain);
  }
};

/// The weight whose code is the low four bits. In FP32's fields, those read as itself over 2^126.
POLYGEMM_DEVICE float e2m1_value(std::uint32_t code) {
  return __uint_as_float((code & 8) << 28 | (code & 7) << 22) * 0x1p126F;
}

/// Orders eight activations as `pair` does their weights.
POLYGEMM_DEVICE void pair_up(uint4 eight, std::uint32_t (&pairs)[4]) {
  pairs[0] = __byte_perm(eight.x, eight.z, 0x5410);
  pairs[1] = __byte_perm(eight.x, eight.z, 0x7632);
  pairs[2] = __byte_perm(eight.y, eight.w, 0x5410);
  pairs[3] = __byte_perm(eight.y, eight.w, 0x7632);
}

}  // namespace polygemm::skinny
