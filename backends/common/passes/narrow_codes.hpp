// Rounds a run of FP32 values to packed codes, with saturation. GPUs do FP32 arithmetic at twice
// the rate of logic and comparisons, so the work is given to it wherever it can be.
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/runs.hpp"
#include "backends/common/simt.hpp"

namespace polygemm::common {

using RunValues = float[quantized_run];

/// Adds `code` at bit `first` of the run's codes.
template <int Bits>
POLYGEMM_DEVICE void put_code(simt::Chunk& packed, int first, std::uint32_t code) {
  packed[first / 32] |= code << first % 32;
  if (first % 32 + Bits > 32) packed[first / 32 + 1] |= code >> (32 - first % 32);
}

/// A NaN gets some number's code.
template <Element E>
POLYGEMM_DEVICE simt::Chunk narrow_codes(const RunValues& values) {
  constexpr detail::ElementTraits t = detail::traits(E);
  constexpr int bits = t.storage_bits;
  // Codes are gathered this many at a time in the low half of a word. The upper half collects
  // leftover exponent bits, which are masked off.
  constexpr int group = 16 / bits;
  constexpr std::uint32_t group_mask = (1U << group * bits) - 1;
  constexpr std::uint32_t each = group_mask / ((1U << bits) - 1);
  simt::Chunk packed{};
  POLYGEMM_UNROLL
  for (int first = 0; first < quantized_run; first += group) {
    std::uint32_t codes = 0;
    if constexpr (simt::rounds_to_fp8 && (E == Element::e4m3 || E == Element::e5m2)) {
      codes = simt::to_fp8_pair<E == Element::e5m2>(values[first], values[first + 1]);
    } else if constexpr (is_integer(E)) {
      // Shifted by half the range, no code is negative and so none borrows from its neighbour.
      constexpr int shift = t.encoding == detail::Encoding::signed_integer ? 1 << (bits - 1) : 0;
      POLYGEMM_UNROLL
      for (int i = group - 1; i >= 0; --i) {
        const float clamped = fminf(fmaxf(values[first + i], -shift), (1 << bits) - 1 - shift);
        codes = codes * (1 << bits) + detail::bit_cast<std::uint32_t>(clamped + (0x1p23F + shift));
      }
      codes = (codes ^ shift * each) & group_mask;
    } else {
      const NarrowFloat element(t);
      std::uint32_t signs = 0;
      POLYGEMM_UNROLL
      for (int i = group - 1; i >= 0; --i) {
        const std::uint32_t code = element.offset_code_of(fabsf(values[first + i]));
        const bool is_signed = t.encoding != detail::Encoding::minus_zero_nan ||
                               ((code - element.offset()) & 0xff) != 0;
        codes = codes * (1 << bits) + code;
        signs = signs << bits |
                (is_signed ? detail::bit_cast<std::uint32_t>(values[first + i]) : 0) >> (32 - bits);
      }
      codes = ((codes - element.offset() * each) & group_mask) | (signs & each << (bits - 1));
    }
    put_code<group * bits>(packed, first * bits, codes);
  }
  return packed;
}

}  // namespace polygemm::common
