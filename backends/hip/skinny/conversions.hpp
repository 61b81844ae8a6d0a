// The vector instructions that widen weights. Beside each stands what it does, for the emulator.
#pragma once

#include <cstdint>

#include "backends/common/simt.hpp"

namespace polygemm::skinny::amd {

using FloatPair = simt::Registers<float, 2>;

/// Each byte of `choices`, from 0 to 7, picks a byte of the two words.
POLYGEMM_DEVICE std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high,
                                         std::uint32_t choices) {
#ifdef __AMDGCN__
  return __builtin_amdgcn_perm(high, low, choices);
#else
  const std::uint64_t both = std::uint64_t{high} << 32 | low;
  std::uint32_t picked = 0;
  for (int bit = 0; bit < 32; bit += 8)
    picked |= static_cast<std::uint32_t>(both >> 8 * (choices >> bit & 7) & 0xff) << bit;
  return picked;
#endif
}

/// Two numbers that BF16 holds exactly.
POLYGEMM_DEVICE std::uint32_t bf16_pair(float first, float second) {
  return simt::pair_of_halves(detail::bit_cast<std::uint32_t>(first),
                              detail::bit_cast<std::uint32_t>(second), true);
}

/// The signed integer in the low four bits of a byte, over 16.
template <int Byte>
POLYGEMM_DEVICE float sixteenths(std::uint32_t word) {
#ifdef __AMDGCN__
  // The compiler would take the byte out with an instruction of its own.
  float number;
  asm("v_cvt_off_f32_i4_sdwa %0, %1 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:BYTE_%2"
      : "=v"(number)
      : "v"(word), "n"(Byte));
  return number;
#else
  return static_cast<float>(static_cast<std::int32_t>(word << (28 - 8 * Byte)) >> 28) / 16;
#endif
}

/// Only gfx950 has this and the next. It gives one pair of a word's FP4 or FP8 codes, times a power
/// of two, as BF16.
template <Element E, int Pair>
POLYGEMM_DEVICE std::uint32_t converted_pair(std::uint32_t word, float power) {
#ifdef __gfx950__
  if constexpr (E == Element::e2m1) {
    return __builtin_bit_cast(std::uint32_t,
                              __builtin_amdgcn_cvt_scalef32_pk_bf16_fp4(word, power, Pair));
  } else if constexpr (E == Element::e4m3) {
    return __builtin_bit_cast(std::uint32_t,
                              __builtin_amdgcn_cvt_scalef32_pk_bf16_fp8(word, power, Pair == 1));
  } else {
    return __builtin_bit_cast(std::uint32_t,
                              __builtin_amdgcn_cvt_scalef32_pk_bf16_bf8(word, power, Pair == 1));
  }
#else
  constexpr int bits = size_bits(E);
  const auto number = [&](int index) {
    return static_cast<float>(detail::decode(E, word >> index * bits & ((1U << bits) - 1))) * power;
  };
  return bf16_pair(number(2 * Pair), number(2 * Pair + 1));
#endif
}

template <int Pair>
POLYGEMM_DEVICE FloatPair e2m1_floats(std::uint32_t word) {
#ifdef __gfx950__
  return __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(word, 1, Pair);
#else
  const std::uint32_t pair = converted_pair<Element::e2m1, Pair>(word, 1);
  return FloatPair{detail::bit_cast<float>(pair << 16), detail::bit_cast<float>(pair & 0xffff0000)};
#endif
}

}  // namespace polygemm::skinny::amd
