// One level of Strassen's method: seven products of quarters, in place of eight. Under a modulus a
// sum of residues is again a byte, so the method is exact there, and changes no bit of the result.
//
// A quarter is numbered 2 r + c, for half r of a matrix's rows and half c of its columns. Both
// operands are rows x K.
#pragma once

#include <cstdint>

#include "core/steps/emulation_steps.hpp"

namespace polygemm::core {

inline constexpr int quarters = 4;
inline constexpr int strassen_products = planes_of(ResidueForm::by_strassen);

/// A quarter of an operand, plus or minus another unless `sign` is zero.
struct StrassenFactor {
  int first;
  int sign;
  int second;
};

POLYGEMM_HD constexpr StrassenFactor strassen_factor(int side, int product) {
  constexpr StrassenFactor factors[2][strassen_products] = {
      {{0, 1, 3}, {2, 1, 3}, {0, 0, 0}, {3, 0, 3}, {0, 1, 1}, {2, -1, 0}, {1, -1, 3}},
      {{0, 1, 3}, {0, 0, 0}, {2, -1, 3}, {1, -1, 0}, {3, 0, 3}, {0, 1, 2}, {1, 1, 3}}};
  return factors[side][product];
}

/// A quarter of D is the sum of two products. One on the diagonal adds a third and subtracts a
/// fourth. Elsewhere those two are the same as the first, and cancel.
struct StrassenSum {
  int first;
  int second;
  int added;
  int subtracted;

  [[nodiscard]] POLYGEMM_HD constexpr bool takes(int product) const {
    return product == first || product == second || product == added || product == subtracted;
  }
};

POLYGEMM_HD constexpr StrassenSum strassen_sum(int quarter) {
  if (quarter == 0) return {0, 3, 6, 4};
  if (quarter == 1) return {2, 4, 2, 2};
  return quarter == 2 ? StrassenSum{1, 3, 1, 1} : StrassenSum{0, 2, 5, 1};
}

/// Adds or subtracts four signed bytes that lie within half a modulus of zero. Each result is a
/// signed byte again: one that has wrapped is off by 256, and is moved to be off by the modulus.
POLYGEMM_HD std::uint32_t combined_bytes(std::uint32_t one, int sign, std::uint32_t other,
                                         std::uint32_t modulus) {
  constexpr std::uint32_t signs = 0x80808080;
  const std::uint32_t differing = (one ^ other) & signs;
  const std::uint32_t wrapped = sign > 0 ? ((one & ~signs) + (other & ~signs)) ^ differing
                                         : ((one | signs) - (other & ~signs)) ^ differing ^ signs;
  const std::uint32_t overflows = (sign > 0 ? differing ^ signs : differing) & (one ^ wrapped);
  return wrapped + (((overflows & ~one) >> 7) - ((overflows & one) >> 7)) * (256 - modulus);
}

/// Takes `amount`, which is below 2^15, from each half of the word that has that much.
POLYGEMM_HD std::uint32_t less_if_possible(std::uint32_t halves, std::uint32_t amount) {
  constexpr std::uint32_t both = 0x00010001;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  return __viaddmin_u16x2(halves, (0x10000 - amount) * both, halves);
#else
  return halves - ((halves + (0x8000 - amount) * both) >> 15 & both) * amount;
#endif
}

/// The residues of a quarter of D, from four bytes of each of its products. All lie below the
/// modulus. `words` are in the order of the fields of `StrassenSum`.
POLYGEMM_HD std::uint32_t summed_bytes(const std::uint32_t (&words)[4], std::uint32_t modulus) {
  const auto alternate_bytes = [&](int shift) {
    const auto halves_of = [&](int index) { return words[index] >> shift & 0x00ff00ff; };
    const std::uint32_t sum =
        halves_of(0) + halves_of(1) + halves_of(2) + modulus * 0x00010001 - halves_of(3);
    return less_if_possible(less_if_possible(sum, 2 * modulus), modulus) << shift;
  };
  return alternate_bytes(0) | alternate_bytes(8);
}

}  // namespace polygemm::core
