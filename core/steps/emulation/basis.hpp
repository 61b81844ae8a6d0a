// The constants of the Chinese remainder theorem for each count of moduli, computed at compile
// time.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "core/steps/emulation/moduli.hpp"

namespace polygemm::core {

/// A wide integer is the sum of its limbs, each of which holds 40 of its bits in their place. Any
/// sum of `most_moduli` bytes times such limbs is exact in a double.
inline constexpr int limb_bits = 40;
inline constexpr int most_limbs = 4;
using Limbs = std::array<double, most_limbs>;

struct Basis {
  /// Each is one modulo its own modulus, and zero modulo the others.
  std::array<Limbs, most_moduli> weights;
  Limbs product;   ///< The product of the moduli. Its first limb has all 40 bits.
  Limbs shifters;  ///< Adding one rounds to a multiple of that limb's lowest bit.
  double reciprocal;
  int limbs;
};

namespace basis_detail {

class WideInteger {
 public:
  constexpr void multiply(int factor) {
    int carry = 0;
    for (int& byte : bytes_) {
      carry += byte * factor;
      byte = carry % 256;
      carry /= 256;
    }
  }

  [[nodiscard]] constexpr int width() const {
    int bits = 8 * static_cast<int>(bytes_.size());
    while (!has_bit(bits - 1)) --bits;
    return bits;
  }

  /// Splits the integer into limbs, the first of which holds the 40 bits below bit `end`.
  [[nodiscard]] constexpr Limbs limbs(int end) const {
    Limbs result{};
    double power = 1;
    for (int bit = 0; bit < end; ++bit, power *= 2) {
      if (has_bit(bit)) result[(end - 1 - bit) / limb_bits] += power;
    }
    return result;
  }

 private:
  [[nodiscard]] constexpr bool has_bit(int bit) const {
    return (bytes_[bit / 8] >> bit % 8 & 1) != 0;
  }

  std::array<int, most_moduli + 1> bytes_{1};
};

constexpr Basis make_basis(int count) {
  Basis basis{};
  WideInteger product;
  for (int i = 0; i < count; ++i) product.multiply(moduli[i]);
  const int width = product.width();
  basis.product = product.limbs(width);
  basis.reciprocal = 1 / (basis.product[0] + basis.product[1]);
  basis.limbs = (width + limb_bits - 1) / limb_bits;
  for (int limb = 0; limb < most_limbs; ++limb) {
    basis.shifters[limb] = 0x1.8p52;
    for (int bit = 0; bit < width - (limb + 1) * limb_bits; ++bit) basis.shifters[limb] *= 2;
  }
  for (int own = 0; own < count; ++own) {
    WideInteger weight;
    int residue = 1;
    for (int other = 0; other < count; ++other) {
      if (other == own) continue;
      weight.multiply(moduli[other]);
      residue = residue * moduli[other] % moduli[own];
    }
    int inverse = 1;
    while (inverse * residue % moduli[own] != 1) ++inverse;
    weight.multiply(inverse);
    basis.weights[own] = weight.limbs(width);
  }
  return basis;
}

// A separate constant for each count keeps every constant evaluation within the compilers' limits.
template <int Count>
inline constexpr Basis basis = make_basis(Count);

template <int... Index>
constexpr std::array<Basis, most_moduli> all_bases(std::integer_sequence<int, Index...> /*all*/) {
  return {basis<Index + 1>...};
}

inline constexpr auto bases = all_bases(std::make_integer_sequence<int, most_moduli>());

}  // namespace basis_detail

POLYGEMM_HD const Basis& basis_of(int count) {
  static constexpr auto table = basis_detail::bases;
  return table[count - 1];
}

}  // namespace polygemm::core
