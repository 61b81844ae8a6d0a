// Residues for a GPU whose FP8 is far faster than its INT8. A residue is 16 h + l, for digits h and
// l that e4m3 holds. By Karatsuba's method three products give that of two residues:
//
//   (16 h + l)(16 H + L) = 240 h H + 16 (h + l)(H + L) - 15 l L.
//
// The moduli are the same as for INT8, so a given count of them gives the same bits.
#pragma once

#include <array>
#include <cstdint>

#include "core/steps/emulation/moduli.hpp"
#include "core/steps/emulation/numbers.hpp"

namespace polygemm::core {

inline constexpr int digit_products = 3;

/// No digit is larger, nor the sum of a residue's two. A Hopper's accumulators just hold 128
/// products of those.
inline constexpr int largest_digit = 11;

/// The factors of a signed byte for the three products.
constexpr std::array<int, digit_products> digits_of(int residue) {
  int high = (residue + 8) >> 4;
  const int sum = residue - 15 * high;
  if (sum > largest_digit) ++high;
  if (sum < -largest_digit) --high;
  return {high, residue - 15 * high, residue - 16 * high};
}

/// `sums` are those of the three products.
POLYGEMM_HD std::int32_t congruent_sum(const Reducer& reduce,
                                       const std::int32_t (&sums)[digit_products]) {
  const auto residue = [&](int product) {
    return static_cast<std::int32_t>(reduce(sums[product]));
  };
  return 240 * residue(0) + 16 * residue(1) - 15 * residue(2);
}

/// An item takes eight residues.
struct SplitIntoDigits {
  DigitsStep step;
  Places places{step.residues.batch, step.residues.rows, ceil_div(step.residues.cols, 8)};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    Position at = places.at(index);
    at.col *= 8;
    const auto residues = load_global<std::uint64_t>(
        static_cast<const std::uint8_t*>(step.residues.data) + offset_of(step.residues, at), 0);
    std::uint64_t codes[digit_products] = {};
    POLYGEMM_UNROLLED
    for (int shift = 0; shift < 64; shift += 8) {
      const std::uint64_t all = codes_of(residues >> shift & 0xff);
      POLYGEMM_UNROLLED
      for (int product = 0; product < digit_products; ++product)
        codes[product] |= (all >> 8 * product & 0xff) << shift;
    }
    POLYGEMM_UNROLLED
    for (const std::uint64_t word : codes) {
      store_global(static_cast<std::uint8_t*>(step.digits.data) + offset_of(step.digits, at), 0,
                   word);
      at.batch += step.residues.batch;
    }
  }

 private:
  /// The e4m3 codes of a residue's three factors, one in each byte.
  static POLYGEMM_HD std::uint32_t codes_of(std::uint64_t byte) {
    static constexpr auto table = [] {
      constexpr std::array<std::uint32_t, largest_digit + 1> of_magnitudes{
          0x00, 0x38, 0x40, 0x44, 0x48, 0x4a, 0x4c, 0x4e, 0x50, 0x51, 0x52, 0x53};
      std::array<std::uint32_t, 256> all{};
      for (int residue = -128; residue < 128; ++residue) {
        for (int product = 0; product < digit_products; ++product) {
          const int digit = digits_of(residue)[product];
          all[residue & 0xff] |= (digit < 0 ? 0x80 | of_magnitudes[-digit] : of_magnitudes[digit])
                                 << 8 * product;
        }
      }
      return all;
    }();
    return table[byte];
  }
};

}  // namespace polygemm::core
