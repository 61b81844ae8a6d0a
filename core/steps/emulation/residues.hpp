// The sweeps of Ozaki's second scheme: numbers to residues, and the residues of sums to numbers.
// Every operation between the first rounding and the last is exact.
#pragma once

#include <array>
#include <cstdint>

#include "core/steps/emulation/basis.hpp"
#include "core/steps/emulation/complex_epilogue.hpp"
#include "core/steps/emulation/range_check.hpp"

namespace polygemm::core {

struct FindResidues {
  ResiduesStep step;
  PackRuns places{step, step.packed.cols};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position at = places.at(index);
    if (at.col < 0) return;
    Run integers = read_run(step, at);
    const RowStatistics& statistics = step.statistics.data[statistics_index(step, at)];
    const int count = load_field(step.range_check->moduli);
    const int top = load_field(statistics.top);
    // The row is scaled to integers whose unit is the least power of two above the resolution times
    // the norm.
    const int unit = detail::exponent_of(load_field(statistics.norm) *
                                         load_field(step.range_check->resolution)) +
                     1;
    if (at.col == 0)
      store_agreed<std::int32_t>(step.statistics.units, statistics_index(step, at), top + unit);
    const double to_top = detail::power_of_two(-top);
    const double to_units = detail::power_of_two(-unit);
    POLYGEMM_UNROLLED
    for (double& term : integers.terms) term = rint(term * to_top * to_units);
    auto* to = static_cast<std::uint8_t*>(step.packed.data) + offset_of(step.packed, at);
    POLYGEMM_ROLLED
    for (int first = 0; first < count; first += Group::size) {
      const Group& group = group_at(first / Group::size);
      const Run rest = reduced(integers, group.product, group.reciprocal);
      std::uint32_t low_bits[Run::length];
      POLYGEMM_UNROLLED
      for (int i = 0; i < Run::length; ++i) low_bits[i] = low_word(rest.terms[i] + integer_shifter);
      POLYGEMM_UNROLLED
      for (int member = 0; member < Group::size; ++member) {
        if (first + member >= count) break;
        store_global(to, 0,
                     residues_of(rest, low_bits, group.moduli[member], group.reciprocals[member]));
        to += step.packed.batch * step.packed.batch_stride;
      }
    }
  }

 private:
  /// An integer is first reduced by the product of a few moduli. It is then short enough that its
  /// quotient by each of them rounds correctly.
  struct Group {
    static constexpr int size = 4;
    double product;
    double reciprocal;
    std::array<double, size> reciprocals;
    std::array<std::uint32_t, size> moduli;
  };

  static POLYGEMM_HD const Group& group_at(int index) {
    static constexpr auto groups = [] {
      std::array<Group, ceil_div(most_moduli, Group::size)> all{};
      for (int i = 0; i < static_cast<int>(all.size()) * Group::size; ++i) {
        Group& group = all[i / Group::size];
        // The last group is filled up with the first moduli.
        const int modulus = moduli[i % most_moduli];
        group.product = (i % Group::size == 0 ? 1 : group.product) * modulus;
        group.reciprocal = 1 / group.product;
        group.reciprocals[i % Group::size] = 1.0 / modulus;
        group.moduli[i % Group::size] = modulus;
      }
      return all;
    }();
    return groups[index];
  }

  static POLYGEMM_HD Run reduced(Run run, double modulus, double reciprocal) {
    POLYGEMM_UNROLLED
    for (double& term : run.terms)
      term = fma(integer_shifter - fma(term, reciprocal, integer_shifter), modulus, term);
    return run;
  }

  /// The residues nearest to zero, as signed bytes. Modulo 256, -128 also stands for 128.
  static POLYGEMM_HD std::uint64_t residues_of(const Run& run,
                                               const std::uint32_t (&low_bits)[Run::length],
                                               std::uint32_t modulus, double reciprocal) {
    std::uint32_t words[2] = {};
    POLYGEMM_UNROLLED
    for (int i = 0; i < Run::length; ++i) {
      const std::uint32_t quotient = low_word(fma(run.terms[i], reciprocal, integer_shifter));
      words[i / 4] |= ((low_bits[i] - quotient * modulus) & 0xff) << i % 4 * 8;
    }
    return words[0] | std::uint64_t{words[1]} << 32;
  }
};

struct ReduceSums {
  ReduceStep step;
  BlockNeighbours places{step.sums};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    Position at = places.at(index);
    const Reducer reduce(step.moduli, static_cast<int>(at.batch));
    const std::int64_t end = lesser(at.col + Neighbours::count, step.sums.cols);
    for (; at.col < end; ++at.col) {
      const std::int64_t offset = offset_of(step.residues, at);
      const int earlier =
          step.accumulates ? load_global<std::uint8_t>(step.residues.data, offset) : 0;
      const auto sum = load_global<std::int32_t>(step.sums.data, offset_of(step.sums, at));
      store_global(step.residues.data, offset, static_cast<std::uint8_t>(reduce(sum + earlier)));
    }
  }
};

struct Reconstruct {
  ReconstructStep step;
  BlockNeighbours places{step.residues};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position at = places.at(index);
    const Position first{step.corner.batch + at.batch, step.corner.row + at.row,
                         step.corner.col + at.col};
    unsigned wanted = neighbours_inside(at.col, step.residues.cols);
    if (load_field(step.guard.range_check->is_refused) != 0) wanted &= ~marked_at(at);
    Neighbours neighbours = integers_at(at);
    const int row_exponent = exponent_of_one(0, first.batch, first.row);
    POLYGEMM_UNROLLED
    for (int i = 0; i < Neighbours::count; ++i) {
      if ((wanted >> i & 1) == 0) continue;
      // The power of two is applied in two halves, since it may be out of a double's range.
      const int exponent = row_exponent + exponent_of_one(1, first.batch, first.col + i);
      neighbours.sums[i] = neighbours.sums[i] * detail::power_of_two(exponent / 2) *
                           detail::power_of_two(exponent - exponent / 2);
    }
    NeighboursEpilogue(step.epilogue).finish(first, neighbours, wanted);
  }

 private:
  /// A bit for each of the `Neighbours` that a `ChainsStep` has already stored.
  [[nodiscard]] POLYGEMM_HD unsigned marked_at(Position at) const {
    at.batch += ChainsStep::marked_modulus * step.residues.batch;
    const auto* const from = static_cast<const std::uint8_t*>(step.residues.data);
    const auto residues = load_global<std::uint32_t>(from + offset_of(step.residues, at), 0);
    unsigned marked = 0;
    POLYGEMM_UNROLLED
    for (int i = 0; i < Neighbours::count; ++i)
      marked |= (residues >> 8 * i & 0xff) == ChainsStep::mark ? 1U << i : 0;
    return marked;
  }

  [[nodiscard]] POLYGEMM_HD int exponent_of_one(int side, std::int64_t batch,
                                                std::int64_t row) const {
    const RowStatisticsArray& statistics = step.guard.statistics[side];
    return load_global<std::int32_t>(statistics.units, index_of(statistics, batch, row));
  }

  [[nodiscard]] POLYGEMM_HD Neighbours integers_at(Position at) const {
    const int count = load_field(step.guard.range_check->moduli);
    const Basis& basis = basis_of(count);
    const auto* from =
        static_cast<const std::uint8_t*>(step.residues.data) + offset_of(step.residues, at);
    std::uint32_t words[most_moduli];
    POLYGEMM_UNROLLED
    for (int modulus = 0; modulus < most_moduli; ++modulus) {
      words[modulus] = modulus < count ? load_global<std::uint32_t>(from, 0) : 0;
      from += step.residues.batch * step.residues.batch_stride;
    }
    if (basis.limbs <= 2) return integers_of<2>(words, count, basis);
    if (basis.limbs == 3) return integers_of<3>(words, count, basis);
    return integers_of<most_limbs>(words, count, basis);
  }

  template <int Count>
  static POLYGEMM_HD Neighbours integers_of(const std::uint32_t (&words)[most_moduli], int count,
                                            const Basis& basis) {
    double limbs[Neighbours::count][Count] = {};
    POLYGEMM_UNROLLED
    for (int modulus = 0; modulus < lesser(most_moduli, Count * limb_bits / 8); ++modulus) {
      if (modulus >= count) break;
      POLYGEMM_UNROLLED
      for (int i = 0; i < Neighbours::count; ++i) {
        // A conversion would be slower than this subtraction.
        const std::uint64_t bits = std::uint64_t{0x433} << 52 | (words[modulus] >> 8 * i & 0xff);
        const double residue = detail::bit_cast<double>(bits) - 0x1p52;
        POLYGEMM_UNROLLED
        for (int limb = 0; limb < Count; ++limb)
          limbs[i][limb] = fma(residue, basis.weights[modulus][limb], limbs[i][limb]);
      }
    }
    Neighbours integers;
    POLYGEMM_UNROLLED
    for (int i = 0; i < Neighbours::count; ++i) integers.sums[i] = nearest_to_zero(limbs[i], basis);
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
