// The constants of the Chinese remainder theorem for each count of moduli, computed at compile
// time.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "core/base/tiling.hpp"
#include "core/steps/emulation/moduli.hpp"

namespace polygemm::core {

/// A wide integer is the sum of its limbs, each of which holds 40 of its bits in their place. Any
/// sum of such limbs times the residues, or pairs of residues, of one list is exact in a double.
inline constexpr int limb_bits = 40;
inline constexpr int most_limbs = 4;
using Limbs = std::array<double, most_limbs>;

/// The least square root of -1 under a modulus of the complex list.
constexpr int root_of_minus_one(int modulus) {
  int root = 1;
  while ((root * root + 1) % modulus != 0) ++root;
  return root;
}

/// What a basis recovers. The 2M method has two products under each modulus, whose sum is twice the
/// real part, and whose difference is the imaginary part times twice the root of -1.
enum class Recovered : std::uint8_t { real_number, real_part, imaginary_part };

struct alignas(16) Basis {
  /// The reconstruction takes so many moduli without a branch, which lets a GPU have all their
  /// loads in flight. Weights beyond the count are zero.
  static constexpr int weights_at_once = 5;

  /// Each is zero modulo the other moduli. Modulo its own, it undoes the factor that the recovered
  /// number has there.
  std::array<Limbs, round_up(most_moduli, weights_at_once)> weights;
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

constexpr int factor_of(Recovered recovered, int modulus) {
  if (recovered == Recovered::real_number) return 1;
  return recovered == Recovered::real_part ? 2 : 2 * root_of_minus_one(modulus);
}

constexpr Basis make_basis(Recovered recovered, int count) {
  const int first =
      recovered == Recovered::real_number ? first_real_modulus : first_complex_modulus;
  Basis basis{};
  WideInteger product;
  for (int i = 0; i < count; ++i) product.multiply(moduli[first + i]);
  const int width = product.width();
  basis.product = product.limbs(width);
  basis.reciprocal = 1 / (basis.product[0] + basis.product[1]);
  basis.limbs = (width + limb_bits - 1) / limb_bits;
  for (int limb = 0; limb < most_limbs; ++limb) {
    basis.shifters[limb] = 0x1.8p52;
    for (int bit = 0; bit < width - (limb + 1) * limb_bits; ++bit) basis.shifters[limb] *= 2;
  }
  for (int own = 0; own < count; ++own) {
    const int modulus = moduli[first + own];
    WideInteger weight;
    int residue = factor_of(recovered, modulus);
    for (int other = 0; other < count; ++other) {
      if (other == own) continue;
      weight.multiply(moduli[first + other]);
      residue = residue * moduli[first + other] % modulus;
    }
    int inverse = 1;
    while (inverse * residue % modulus != 1) ++inverse;
    weight.multiply(inverse);
    basis.weights[own] = weight.limbs(width);
  }
  return basis;
}

// NOLINTBEGIN(modernize-avoid-c-style-cast): the check takes the enum `R` for a cast.

// A separate constant for each count keeps every constant evaluation within the compilers' limits.
template <Recovered R, int Count>
inline constexpr Basis basis = make_basis(R, Count);

template <Recovered R, int... Index>
constexpr std::array<Basis, most_moduli> all_bases(std::integer_sequence<int, Index...> /*all*/) {
  return {basis<R, Index + 1>...};
}

template <Recovered R>
inline constexpr auto bases = all_bases<R>(std::make_integer_sequence<int, most_moduli>());

}  // namespace basis_detail

template <Recovered R>
POLYGEMM_HD const Basis& basis_of(int count) {
  static constexpr auto table = basis_detail::bases<R>;
  return table[count - 1];
}

/// The most moduli whose product fits `Count` limbs.
template <Recovered R, int Count>
inline constexpr int moduli_within_limbs = [] {
  int count = 0;
  for (const Basis& basis : basis_detail::bases<R>) count += basis.limbs <= Count ? 1 : 0;
  return count;
}();

// NOLINTEND(modernize-avoid-c-style-cast)

}  // namespace polygemm::core
