// The second half of Ozaki's second scheme: the residues of sums to numbers, by the Chinese
// remainder theorem. Every operation before the last additions is exact.
#pragma once

#include <cstdint>

#include "core/steps/emulation/basis.hpp"
#include "core/steps/emulation/complex_epilogue.hpp"

namespace polygemm::core {

/// An item takes the `Neighbours` of one word of residues for each modulus. By the 2M method they
/// are two complex numbers, and the word has two bytes from each of the modulus's two products.
template <bool By2M>
struct Reconstruct {
  static constexpr int planes = By2M ? 2 : 1;  ///< The matrices that each modulus has.

  ReconstructStep step;
  BlockNeighbours places{step.residues, planes};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position at = places.at(index);
    const Position first{step.corner.batch + at.batch, step.corner.row + at.row,
                         step.corner.col + at.col};
    const std::uint8_t* const residues =
        static_cast<const std::uint8_t*>(step.residues.data) +
        offset_of(step.residues, {at.batch, at.row, By2M ? at.col >> 1 : at.col});
    unsigned wanted = neighbours_inside(at.col, planes * step.residues.cols);
    if (load_field(step.guard.range_check->refusals) != 0) wanted &= ~marked_at(residues);
    Neighbours neighbours = integers_at(residues);
    const int row_exponent = exponent_of_one(0, first.batch, first.row);
    POLYGEMM_UNROLLED
    for (int i = 0; i < Neighbours::count; ++i) {
      if ((wanted >> i & 1) == 0) continue;
      // The power of two is applied in two halves, since it may be out of a double's range. Any sum
      // underflows to zero long before the least exponent.
      constexpr int least_exponent = -2000;
      const int exponent =
          greater(row_exponent + exponent_of_one(1, first.batch, first.col + i), least_exponent);
      neighbours.sums[i] = neighbours.sums[i] * detail::power_of_two(exponent / 2) *
                           detail::power_of_two(exponent - exponent / 2);
    }
    NeighboursEpilogue(step.epilogue).finish(first, neighbours, wanted);
  }

 private:
  /// What the even and the odd ones of the `Neighbours` are.
  static constexpr Recovered even = By2M ? Recovered::real_part : Recovered::real_number;
  static constexpr Recovered odd = By2M ? Recovered::imaginary_part : Recovered::real_number;
  /// What one matrix of residues holds for the `Neighbours`.
  using Bytes = CodeOfSize<Neighbours::count / planes>;

  [[nodiscard]] POLYGEMM_HD std::int64_t plane_stride() const {
    return step.residues.batch * step.residues.batch_stride;
  }

  /// A bit for each of the `Neighbours` that a `ChainsStep` has already stored.
  [[nodiscard]] POLYGEMM_HD unsigned marked_at(const std::uint8_t* residues) const {
    const auto bytes = static_cast<std::uint32_t>(
        load_global<Bytes>(residues + ChainsStep::marked_plane * plane_stride(), 0));
    unsigned marked = 0;
    POLYGEMM_UNROLLED
    for (int i = 0; i < Neighbours::count; ++i)
      marked |= (bytes >> 8 * (i / planes) & 0xff) == ChainsStep::mark ? 1U << i : 0;
    return marked;
  }

  [[nodiscard]] POLYGEMM_HD int exponent_of_one(int side, std::int64_t batch,
                                                std::int64_t row) const {
    const RowStatisticsArray& statistics = step.guard.statistics[side];
    return load_global<std::int32_t>(statistics.units, index_of(statistics, batch, row));
  }

  [[nodiscard]] POLYGEMM_HD Neighbours integers_at(const std::uint8_t* from) const {
    const int count = load_field(step.guard.range_check->moduli);
    std::uint32_t words[most_moduli];
    POLYGEMM_UNROLLED
    for (int modulus = 0; modulus < most_moduli; ++modulus) {
      words[modulus] = modulus < count ? load_global<Bytes>(from, 0) : 0;
      from += plane_stride();
      if constexpr (By2M) {
        const std::uint32_t second = modulus < count ? load_global<Bytes>(from, 0) : 0;
        words[modulus] |= second << 16;
        from += plane_stride();
      }
    }
    const int limbs = basis_of<even>(count).limbs;
    if (limbs <= 2) return integers_of<2>(words, count);
    if (limbs == 3) return integers_of<3>(words, count);
    return integers_of<most_limbs>(words, count);
  }

  /// What multiplies the modulus's weight, for neighbour number `i`.
  static POLYGEMM_HD double residue_in(std::uint32_t word, int i) {
    const std::uint32_t first = word >> 8 * (i / planes) & 0xff;
    const std::uint32_t second = By2M ? word >> (16 + 8 * (i / planes)) & 0xff : 0;
    const std::uint32_t bias = By2M && i % 2 == 1 ? 256 : 0;
    const std::uint32_t biased = i % 2 == 1 ? bias + first - second : first + second;
    // A conversion would be slower than this subtraction.
    return detail::bit_cast<double>(std::uint64_t{0x433} << 52 | biased) - (0x1p52 + bias);
  }

  template <int Count>
  static POLYGEMM_HD Neighbours integers_of(const std::uint32_t (&words)[most_moduli], int count) {
    const Basis& of_even = basis_of<even>(count);
    const Basis& of_odd = basis_of<odd>(count);
    double limbs[Neighbours::count][Count] = {};
    POLYGEMM_UNROLLED
    for (int modulus = 0; modulus < moduli_within_limbs<even, Count>; ++modulus) {
      if (modulus >= count) break;
      POLYGEMM_UNROLLED
      for (int i = 0; i < Neighbours::count; ++i) {
        const double residue = residue_in(words[modulus], i);
        const Limbs& weight = (i % 2 == 0 ? of_even : of_odd).weights[modulus];
        POLYGEMM_UNROLLED
        for (int limb = 0; limb < Count; ++limb)
          limbs[i][limb] = fma(residue, weight[limb], limbs[i][limb]);
      }
    }
    Neighbours integers;
    POLYGEMM_UNROLLED
    for (int i = 0; i < Neighbours::count; ++i)
      integers.sums[i] = nearest_to_zero(limbs[i], of_even);
    return integers;
  }

  /// Among the integers congruent to the sum of `limbs` under every modulus, returns the one
  /// nearest to zero. It is exact if a double holds it, and otherwise has one rounding for each
  /// limb after the first.
  template <int Count>
  static POLYGEMM_HD double nearest_to_zero(double (&limbs)[Count], const Basis& basis) {
    const double multiple =
        integer_shifter - fma(limbs[0] + limbs[1], basis.reciprocal, integer_shifter);
    POLYGEMM_UNROLLED
    for (int limb = 0; limb < Count; ++limb)
      limbs[limb] = fma(multiple, basis.product[limb], limbs[limb]);
    POLYGEMM_UNROLLED
    for (int limb = Count - 1; limb > 1; --limb) {
      const double carry = limbs[limb] + basis.shifters[limb - 1] - basis.shifters[limb - 1];
      limbs[limb] -= carry;
      limbs[limb - 1] += carry;
    }
    double sum = limbs[0];
    POLYGEMM_UNROLLED
    for (int limb = 1; limb < Count; ++limb) sum += limbs[limb];
    return sum;
  }
};

}  // namespace polygemm::core
