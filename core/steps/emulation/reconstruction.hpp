// The second half of Ozaki's second scheme: the residues of sums to numbers, by the Chinese
// remainder theorem. Every operation before the last additions is exact.
#pragma once

#include <cstdint>

#include "core/steps/emulation/basis.hpp"
#include "core/steps/emulation/complex_epilogue.hpp"
#include "core/steps/emulation/strassen.hpp"
#include "core/steps/emulation/verdict_tiles.hpp"

namespace polygemm::core {

/// An item takes the `Neighbours` of one word of residues for each modulus. By the 2M method they
/// are two complex numbers, and the word has two bytes from each of the modulus's two products.
template <ResidueForm Form>
struct Reconstruct {
  static constexpr bool by_2m = Form == ResidueForm::by_2m;
  static constexpr bool by_strassen = Form == ResidueForm::by_strassen;
  static constexpr int width = by_2m ? 2 : 1;  ///< The real columns of D in one of a plane.
  /// So many items in turn take the same quarter of D. The next ones take the same place in
  /// another, and find its products in cache.
  static constexpr std::int64_t together = 64;

  ReconstructStep step;
  BlockNeighbours places{step.residues, width};
  std::int64_t plane_stride = step.residues.batch * step.residues.batch_stride;
  std::int64_t modulus_stride = planes_of(Form) * plane_stride;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const {
    return by_strassen ? quarters * round_up(places.count(), together) : places.count();
  }

  POLYGEMM_HD void run(std::int64_t index) const {
    const int quarter = by_strassen ? static_cast<int>(index / together % quarters) : 0;
    if constexpr (by_strassen) index = index / (quarters * together) * together + index % together;
    const Position at = places.at(index);
    const std::int64_t row = at.row + quarter / 2 * step.residues.rows;
    const std::int64_t col = at.col + quarter % 2 * step.residues.cols;
    if (by_strassen && (index >= places.count() || row >= step.rows || col >= step.cols)) return;
    const Position first{step.corner.batch + at.batch, step.corner.row + row,
                         step.corner.col + col};
    const std::uint8_t* const residues =
        static_cast<const std::uint8_t*>(step.residues.data) +
        offset_of(step.residues, {at.batch, at.row, by_2m ? at.col >> 1 : at.col});
    const unsigned inside = neighbours_inside(col, step.cols);
    const Shares shares = load_field(step.guard.range_check->is_uneven) != 0
                              ? shares_at(first, inside, residues)
                              : Shares{inside, 0};
    if ((shares.of_residues | shares.of_zeros) == 0) return;
    Neighbours neighbours = shares.of_residues == 0 ? Neighbours{} : integers_at(residues, quarter);
    const int row_exponent = exponent_of_one(0, first.batch, first.row);
    int exponents[Neighbours::count];
    POLYGEMM_UNROLLED
    for (int i = 0; i < Neighbours::count; ++i)
      exponents[i] = exponent_of_one(1, first.batch, first.col + ((inside >> i & 1) == 0 ? 0 : i));
    POLYGEMM_UNROLLED
    for (int i = 0; i < Neighbours::count; ++i) {
      // The power of two is applied in two halves, since it may be out of a double's range. Any sum
      // underflows to zero long before the least exponent.
      constexpr int least_exponent = -2000;
      const int exponent = greater(row_exponent + exponents[i], least_exponent);
      const double sum = neighbours.sums[i] * detail::power_of_two(exponent / 2) *
                         detail::power_of_two(exponent - exponent / 2);
      neighbours.sums[i] = (shares.of_residues >> i & 1) == 0 ? 0 : sum;
    }
    NeighboursEpilogue(step.epilogue)
        .finish(first, neighbours, shares.of_residues | shares.of_zeros);
  }

 private:
  /// What the even and the odd ones of the `Neighbours` are.
  static constexpr Recovered even = by_2m ? Recovered::real_part : Recovered::real_number;
  static constexpr Recovered odd = by_2m ? Recovered::imaginary_part : Recovered::real_number;
  /// Doubles mostly take so many moduli. That count has code of its own, whose weights are
  /// constants.
  static constexpr int usual_count = by_2m ? 15 : 14;
  static_assert(usual_count > moduli_within_limbs<even, 2> &&
                usual_count <= moduli_within_limbs<even, 3>);
  /// What one matrix of residues holds for the `Neighbours`.
  using Bytes = CodeOfSize<Neighbours::count / width>;

  /// A bit for each of the `Neighbours` that this step stores.
  struct Shares {
    unsigned of_residues;
    unsigned of_zeros;
  };

  [[nodiscard]] POLYGEMM_HD Shares shares_at(Position first, unsigned inside,
                                             const std::uint8_t* residues) const {
    const int spares = load_field(step.guard.range_check->spares);
    Shares shares{0, 0};
    // No tile ends within a pair of columns.
    POLYGEMM_UNROLLED
    for (int i = 0; i < Neighbours::count; i += 2) {
      const unsigned pair = inside & 0b11U << i;
      if (pair == 0) break;
      const TileVerdict& verdict =
          *verdict_on(step.guard.tiles, {first.batch, first.row, first.col + i});
      const Fate fate = fate_of(load_field(verdict.need), spares);
      if (fate == Fate::zeros) shares.of_zeros |= pair;
      if (fate == Fate::residues) shares.of_residues |= pair;
      if (!by_strassen && fate == Fate::other && step.guard.guards_elements)
        shares.of_residues |= pair & ~marked_at(residues);
    }
    return shares;
  }

  /// A bit for each of the `Neighbours` that a `ChainsStep` has already stored.
  [[nodiscard]] POLYGEMM_HD unsigned marked_at(const std::uint8_t* residues) const {
    const auto bytes = static_cast<std::uint32_t>(
        load_global<Bytes>(residues + ChainsStep::marked_plane * plane_stride, 0));
    unsigned marked = 0;
    POLYGEMM_UNROLLED
    for (int i = 0; i < Neighbours::count; ++i)
      marked |= (bytes >> 8 * (i / width) & 0xff) == ChainsStep::mark ? 1U << i : 0;
    return marked;
  }

  [[nodiscard]] POLYGEMM_HD int exponent_of_one(int side, std::int64_t batch,
                                                std::int64_t row) const {
    const RowStatisticsArray& statistics = step.guard.statistics[side];
    return load_global<std::int32_t>(statistics.units, index_of(statistics, batch, row));
  }

  [[nodiscard]] POLYGEMM_HD std::uint32_t word_at(const std::uint8_t* from) const {
    const auto first = static_cast<std::uint32_t>(load_global<Bytes>(from, 0));
    if constexpr (by_2m)
      return first | std::uint32_t{load_global<Bytes>(from + plane_stride, 0)} << 16;
    return first;
  }

  [[nodiscard]] POLYGEMM_HD Neighbours integers_at(const std::uint8_t* from, int quarter) const {
    const int count = load_field(step.guard.range_check->moduli);
    if (count == usual_count) return integers_of<3, usual_count>(from, quarter, usual_count);
    if (count <= moduli_within_limbs<even, 2>) return integers_of<2>(from, quarter, count);
    if (count <= moduli_within_limbs<even, 3>) return integers_of<3>(from, quarter, count);
    return integers_of<most_limbs>(from, quarter, count);
  }

  /// What multiplies the modulus's weight, for neighbour number `i`.
  static POLYGEMM_HD double residue_in(std::uint32_t word, int i) {
    if constexpr (!by_2m) return static_cast<std::uint8_t>(word >> 8 * i);
    const std::uint32_t first = word >> 8 * (i / 2) & 0xff;
    const std::uint32_t second = word >> (16 + 8 * (i / 2)) & 0xff;
    const std::uint32_t bias = i % 2 == 1 ? 256 : 0;
    const std::uint32_t biased = i % 2 == 1 ? bias + first - second : first + second;
    // A conversion would be slower than this subtraction.
    return detail::bit_cast<double>(std::uint64_t{0x433} << 52 | biased) - (0x1p52 + bias);
  }

  template <int Count, int AtOnce = Basis::weights_at_once>
  [[nodiscard]] POLYGEMM_HD Neighbours integers_of(const std::uint8_t* from, int quarter,
                                                   int count) const {
    constexpr int terms = by_strassen ? 4 : 1;
    const StrassenSum products = by_strassen ? strassen_sum(quarter) : StrassenSum{};
    // NOLINTNEXTLINE(misc-const-correctness): the loop moves them, and the bytes are const.
    const std::uint8_t* places_of_terms[] = {
        from + products.first * plane_stride, from + products.second * plane_stride,
        from + products.added * plane_stride, from + products.subtracted * plane_stride};
    const Basis& of_even = basis_of<even>(count);
    const Basis& of_odd = basis_of<odd>(count);
    double limbs[Neighbours::count][Count] = {};
    POLYGEMM_ROLLED
    for (int first = 0; first < count; first += AtOnce) {
      std::uint32_t words[AtOnce][terms];
      POLYGEMM_UNROLLED
      for (int turn = 0; turn < AtOnce; ++turn) {
        // Loading the last modulus again is cheaper than a choice for each load.
        const std::int64_t to_next = first + turn + 1 < count ? modulus_stride : 0;
        POLYGEMM_UNROLLED
        for (int term = 0; term < terms; ++term) {
          words[turn][term] = word_at(places_of_terms[term]);
          places_of_terms[term] += to_next;
        }
      }
      POLYGEMM_UNROLLED
      for (int turn = 0; turn < AtOnce; ++turn) {
        std::uint32_t word = words[turn][0];
        if constexpr (by_strassen)
          word = summed_bytes(words[turn], modulus_at(first_real_modulus + first + turn));
        POLYGEMM_UNROLLED
        for (int i = 0; i < Neighbours::count; ++i) {
          const double residue = residue_in(word, i);
          const Limbs& weight = (i % 2 == 0 ? of_even : of_odd).weights[first + turn];
          POLYGEMM_UNROLLED
          for (int limb = 0; limb < Count; ++limb)
            limbs[i][limb] = fma(residue, weight[limb], limbs[i][limb]);
        }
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
