// Widens weights to BF16, four at a time, in registers. These GPUs have no BF16 arithmetic outside
// their matrix instructions, so the weights go through FP32, or come from a table.
#pragma once

#include <cstdint>

#include "backends/hip/skinny/conversions.hpp"

namespace polygemm::skinny::amd {

using FourWeights = simt::Registers<std::uint32_t, 2>;

/// E2M1's eight magnitudes, times a scale.
class E2m1Table {
 public:
  static constexpr std::uint32_t binade = 0x00800080;

  /// `middle` has the scale and 1.5 times it, as BF16. Adding `doubling` doubles both.
  POLYGEMM_DEVICE E2m1Table(std::uint32_t middle, std::uint32_t doubling) {
    const std::uint32_t pairs[] = {(middle - doubling) << 16, middle, middle + doubling,
                                   middle + 2 * doubling};
    POLYGEMM_UNROLL
    for (int half = 0; half < 2; ++half) {
      low_bytes_[half] = pick_bytes(pairs[2 * half], pairs[2 * half + 1], 0x06040200);
      high_bytes_[half] = pick_bytes(pairs[2 * half], pairs[2 * half + 1], 0x07050301);
    }
  }

  /// The even terms of a word of codes, or the odd ones.
  [[nodiscard]] POLYGEMM_DEVICE FourWeights look_up(std::uint32_t codes, bool are_odd) const {
    const std::uint32_t magnitudes = (are_odd ? codes >> 4 : codes) & 0x07070707;
    const std::uint32_t signs = (are_odd ? codes : codes << 4) & 0x80808080;
    const std::uint32_t low = pick_bytes(low_bytes_[0], low_bytes_[1], magnitudes);
    const std::uint32_t high = pick_bytes(high_bytes_[0], high_bytes_[1], magnitudes) | signs;
    return FourWeights{pick_bytes(low, high, 0x05010400), pick_bytes(low, high, 0x07030602)};
  }

 private:
  std::uint32_t low_bytes_[2] = {};
  std::uint32_t high_bytes_[2] = {};
};

/// E8M0 is FP32's exponent.
POLYGEMM_DEVICE float power_of(std::uint32_t scale) { return detail::bit_cast<float>(scale << 23); }

// In what follows, `Converts` says that the GPU has the conversions of gfx950. A word of 4-bit
// codes is widened in two halves, which are its even and its odd terms where a table serves.

/// The weights are exact if they are normal numbers or zeros, and the scale is not NaN.
template <bool Converts, int Half>
POLYGEMM_DEVICE FourWeights widen_mxfp4(std::uint32_t codes, std::uint32_t scale) {
  if constexpr (Converts) {
    const float power = power_of(scale);
    return FourWeights{converted_pair<Element::e2m1, 2 * Half>(codes, power),
                       converted_pair<Element::e2m1, 2 * Half + 1>(codes, power)};
  } else {
    constexpr std::uint32_t half_more = 0x00400000;
    return E2m1Table(scale * E2m1Table::binade + half_more, E2m1Table::binade)
        .look_up(codes, Half == 1);
  }
}

/// The weights are exact unless the scale is NaN, or has its top bit set.
template <bool Converts, int Half>
POLYGEMM_DEVICE FourWeights widen_nvfp4(std::uint32_t codes, std::uint32_t scale) {
  // In FP16's fields, the scale reads as itself over 256.
  const float lowered = simt::from_f16(static_cast<std::uint16_t>(scale << 7));
  const float factor = 256 * lowered;
  if constexpr (Converts) {
    const auto scaled = [=](FloatPair pair) {
      return bf16_pair(pair[0] * factor, pair[1] * factor);
    };
    return FourWeights{scaled(e2m1_floats<2 * Half>(codes)),
                       scaled(e2m1_floats<2 * Half + 1>(codes))};
  } else {
    return E2m1Table(bf16_pair(factor, 384 * lowered), scale == 0 ? 0 : E2m1Table::binade)
        .look_up(codes, Half == 1);
  }
}

/// The weights come out divided by 16.
template <int Half>
POLYGEMM_DEVICE FourWeights widen_i4(std::uint32_t codes) {
  const std::uint32_t odd = codes >> 4;
  return FourWeights{bf16_pair(sixteenths<2 * Half>(codes), sixteenths<2 * Half>(odd)),
                     bf16_pair(sixteenths<2 * Half + 1>(codes), sixteenths<2 * Half + 1>(odd))};
}

/// Each word has two of the terms as FP16, which keeps infinities and NaN.
POLYGEMM_DEVICE FourWeights from_halves(std::uint32_t even, std::uint32_t odd, float factor) {
  const auto pair = [=](int bit) {
    return bf16_pair(simt::from_f16(static_cast<std::uint16_t>(even >> bit)) * factor,
                     simt::from_f16(static_cast<std::uint16_t>(odd >> bit)) * factor);
  };
  return FourWeights{pair(0), pair(16)};
}

/// In FP16's fields, E4M3 reads as itself over 256.
POLYGEMM_DEVICE FourWeights lowered_e4m3(std::uint32_t codes, float factor) {
  // Only a NaN carries into the eighth bit, which becomes the top one of FP16's exponent.
  const std::uint32_t magnitudes = codes & 0x7f7f7f7f;
  const std::uint32_t marked = magnitudes | ((magnitudes + 0x01010101) & 0x80808080);
  return from_halves((marked << 7 & 0x7f807f80) | (codes << 8 & 0x80008000),
                     (marked >> 1 & 0x7f807f80) | (codes & 0x80008000), factor);
}

/// Without the conversions, E4M3 comes out divided by 256.
template <Element E, bool Converts>
POLYGEMM_DEVICE FourWeights widen_bytes(std::uint32_t codes) {
  if constexpr (E == Element::i8) {
    const auto at = [=](int bit) {
      return static_cast<float>(static_cast<std::int8_t>(codes >> bit));
    };
    return FourWeights{bf16_pair(at(0), at(8)), bf16_pair(at(16), at(24))};
  } else if constexpr (Converts) {
    return FourWeights{converted_pair<E, 0>(codes, 1), converted_pair<E, 1>(codes, 1)};
  } else if constexpr (E == Element::e5m2) {
    return from_halves(codes << 8 & 0xff00ff00, codes & 0xff00ff00, 1);
  } else {
    return lowered_e4m3(codes, 1);
  }
}

/// The weights are exact under the same conditions as those of `widen_mxfp4`.
template <bool Converts>
POLYGEMM_DEVICE FourWeights widen_mxfp8(std::uint32_t codes, std::uint32_t scale) {
  if constexpr (Converts) {
    return FourWeights{converted_pair<Element::e4m3, 0>(codes, power_of(scale)),
                       converted_pair<Element::e4m3, 1>(codes, power_of(scale))};
  } else {
    return lowered_e4m3(codes, power_of(scale + 8));
  }
}

}  // namespace polygemm::skinny::amd
