// The moduli under which emulation by residues takes its integer products, and the reduction of the
// i32 sums modulo them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/steps/multiply.hpp"

namespace polygemm::core {

inline constexpr int most_moduli = 18;

/// A sum of this many products of residues fits an i32, with a margin of 2^21.
inline constexpr std::int64_t longest_residue_sum = (1 << 17) - 128;

/// Two lists of `most_moduli`, each of pairwise coprime numbers that were chosen greedily.
inline constexpr std::array<int, std::size_t{2} * most_moduli> moduli{
    // The largest up to 256. Changing them would change the bits of `reproducible` results.
    256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199, 197, 193, 191, 181,
    // The largest odd ones under which -1 has a square root, as the 2M method needs.
    241, 233, 229, 221, 205, 197, 193, 181, 173, 157, 149, 137, 113, 109, 101, 97, 89, 73};

/// Where each list starts.
inline constexpr int first_real_modulus = 0;
inline constexpr int first_complex_modulus = most_moduli;

/// Device code cannot index the host's `moduli` at run time, so this keeps a copy.
POLYGEMM_HD std::uint32_t modulus_at(int index) {
  static constexpr auto table = moduli;
  return table[index];
}

/// Reduces the sums of one matrix of the batch to the range [0, modulus), without a division.
class Reducer {
 public:
  POLYGEMM_HD Reducer(const Moduli& used, int matrix)
      : modulus_(modulus_at(used.first + matrix / used.matrices_each)),
        reciprocal_(~0U / modulus_),
        offset_((1U << 31) / modulus_ * modulus_) {}

  [[nodiscard]] POLYGEMM_HD std::uint32_t operator()(std::int32_t sum) const {
    const std::uint32_t positive = static_cast<std::uint32_t>(sum) + offset_;
    // The quotient is right, or one too small.
    const auto quotient = static_cast<std::uint32_t>(std::uint64_t{positive} * reciprocal_ >> 32);
    const std::uint32_t rest = positive - quotient * modulus_;
    return rest - modulus_ < rest ? rest - modulus_ : rest;
  }

 private:
  std::uint32_t modulus_;
  std::uint32_t reciprocal_;
  std::uint32_t offset_;
};

}  // namespace polygemm::core
