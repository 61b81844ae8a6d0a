// Widens scaled E2M1 weights to BF16, two at a time, in registers.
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

/// A lane's 32 weights of one row, with their scales.
template <ScaleEncoding Scales>
struct Weights {
  static constexpr std::uint32_t raised_bits = 126 - lowered_bits;
  static constexpr std::uint32_t least_e8m0 = 2 + lowered_bits;
  static constexpr std::uint32_t usual =
      Scales == ScaleEncoding::e8m0 ? 254 - raised_bits - least_e8m0 : 0;

  simt::Chunk chunk;
  std::uint32_t codes;

  /// Widens weights `index` and `index + 4` of a word's eight. One integer multiply moves their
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

/// The weight whose code is the low four bits. In FP32's fields, those read as itself over 2^126.
POLYGEMM_DEVICE float e2m1_value(std::uint32_t code) {
  return __uint_as_float((code & 8) << 28 | (code & 7) << 22) * 0x1p126F;
}

/// Orders eight activations as `Weights::pair` does their weights.
POLYGEMM_DEVICE void pair_up(uint4 eight, std::uint32_t (&pairs)[4]) {
  pairs[0] = __byte_perm(eight.x, eight.z, 0x5410);
  pairs[1] = __byte_perm(eight.x, eight.z, 0x7632);
  pairs[2] = __byte_perm(eight.y, eight.w, 0x5410);
  pairs[3] = __byte_perm(eight.y, eight.w, 0x7632);
}

}  // namespace polygemm::skinny
