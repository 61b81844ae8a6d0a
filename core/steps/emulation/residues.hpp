// The first half of Ozaki's second scheme: numbers to residues, and sums to residues. Every
// operation after the rounding to integers is exact.
//
// Complex numbers may take the 2M method. Under a modulus where s * s = -1, both x + sy and x - sy
// behave as x + iy does in sums and products. So two real products stand for the complex one.
#pragma once

#include <array>
#include <cstdint>

#include "core/steps/emulation/basis.hpp"
#include "core/steps/emulation/complex_epilogue.hpp"

namespace polygemm::core {

template <bool By2M>
struct FindResidues {
  static constexpr int planes = By2M ? 2 : 1;  ///< The matrices that each modulus has.

  ResiduesStep step;
  PackRuns<Run::length / planes> places{step, planes * step.packed.cols};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position at = places.at(index);
    if (at.col < 0) return;
    const Run integers = integers_at(at);
    const int count = load_field(step.range_check->moduli);
    auto* to = static_cast<std::uint8_t*>(step.packed.data) +
               offset_of(step.packed, {at.batch, at.row, By2M ? at.col >> 1 : at.col});
    POLYGEMM_ROLLED
    for (int first = 0; first < count; first += Group::size) {
      const Group& group = group_at(first / Group::size);
      const ShortRun rest = reduced(integers, group);
      POLYGEMM_UNROLLED
      for (int member = 0; member < Group::size; ++member) {
        if (first + member >= count) break;
        if constexpr (By2M) {
          const std::uint64_t both = residues_of(images_of(rest, group, member), group, member);
          // The first row of a number's `factors` is its conjugate, whose images change places.
          const bool swaps = step.numbers.embedding == Embedding::factors;
          store_global(to + (swaps ? plane_stride() : 0), 0, static_cast<std::uint32_t>(both));
          store_global(to + (swaps ? 0 : plane_stride()), 0,
                       static_cast<std::uint32_t>(both >> 32));
        } else {
          store_global(to, 0, residues_of(rest, group, member));
        }
        to += planes * plane_stride();
      }
    }
  }

 private:
  /// An integer is first reduced by the product of a few moduli. It is then short enough that its
  /// quotient by each of them rounds correctly, even after it is multiplied by a root.
  struct Group {
    static constexpr int size = 4;
    double product;
    double reciprocal;
    std::array<double, size> reciprocals;
    std::array<std::uint32_t, size> moduli;
    /// The roots of -1, for the 2M method. They are kept twice, because a conversion is slow.
    std::array<double, size> roots;
    std::array<std::uint32_t, size> integer_roots;
  };

  /// Short integers, each as a double and as its low 32 bits.
  struct ShortRun {
    double terms[Run::length];
    std::uint32_t low_bits[Run::length];
  };

  [[nodiscard]] POLYGEMM_HD std::int64_t plane_stride() const {
    return step.packed.batch * step.packed.batch_stride;
  }

  static POLYGEMM_HD const Group& group_at(int index) {
    static constexpr auto groups = [] {
      std::array<Group, ceil_div(most_moduli, Group::size)> all{};
      for (int i = 0; i < static_cast<int>(all.size()) * Group::size; ++i) {
        Group& group = all[i / Group::size];
        const int member = i % Group::size;
        // The last group is filled up with the first moduli.
        const int modulus =
            moduli[(By2M ? first_complex_modulus : first_real_modulus) + i % most_moduli];
        group.product = (member == 0 ? 1 : group.product) * modulus;
        group.reciprocal = 1 / group.product;
        group.reciprocals[member] = 1.0 / modulus;
        group.moduli[member] = modulus;
        group.integer_roots[member] = By2M ? root_of_minus_one(modulus) : 0;
        group.roots[member] = group.integer_roots[member];
      }
      return all;
    }();
    return groups[index];
  }

  /// Scales a run to integers, whose unit is the least power of two above the resolution times the
  /// row's norm. The row's first run records that unit.
  [[nodiscard]] POLYGEMM_HD Run integers_at(Position at) const {
    const int copies = By2M ? copies_of_each_row(step.numbers) : 1;
    at.row *= copies;
    Run integers = read_run(step, at);
    const std::int64_t index = statistics_index(step, at);
    const RowStatistics& statistics = step.statistics.data[index];
    const int top = load_field(statistics.top);
    const int unit = detail::exponent_of(load_field(statistics.norm) *
                                         load_field(step.range_check->resolution)) +
                     1;
    if (at.col == 0) {
      for (int copy = 0; copy < copies; ++copy)
        store_agreed<std::int32_t>(step.statistics.units, index + copy, top + unit);
    }
    const double to_top = detail::power_of_two(-top);
    const double to_units = detail::power_of_two(-unit);
    POLYGEMM_UNROLLED
    for (double& term : integers.terms) term = rint(term * to_top * to_units);
    return integers;
  }

  static POLYGEMM_HD ShortRun reduced(const Run& run, const Group& group) {
    ShortRun rest;
    POLYGEMM_UNROLLED
    for (int i = 0; i < Run::length; ++i) {
      const double multiple =
          integer_shifter - fma(run.terms[i], group.reciprocal, integer_shifter);
      rest.terms[i] = fma(multiple, group.product, run.terms[i]);
      rest.low_bits[i] = low_word(rest.terms[i] + integer_shifter);
    }
    return rest;
  }

  /// For four complex numbers, x + sy of each, and then x - sy of each.
  static POLYGEMM_HD ShortRun images_of(const ShortRun& pairs, const Group& group, int member) {
    constexpr int half = Run::length / 2;
    ShortRun images;
    POLYGEMM_UNROLLED
    for (int real = 0; real < Run::length; real += 2) {
      const int i = real / 2;
      images.terms[i] = fma(group.roots[member], pairs.terms[real + 1], pairs.terms[real]);
      images.terms[half + i] = fma(-group.roots[member], pairs.terms[real + 1], pairs.terms[real]);
      const std::uint32_t rooted = group.integer_roots[member] * pairs.low_bits[real + 1];
      images.low_bits[i] = pairs.low_bits[real] + rooted;
      images.low_bits[half + i] = pairs.low_bits[real] - rooted;
    }
    return images;
  }

  /// The residues nearest to zero, as signed bytes. Modulo 256, -128 also stands for 128.
  static POLYGEMM_HD std::uint64_t residues_of(const ShortRun& run, const Group& group,
                                               int member) {
    const std::uint32_t modulus = group.moduli[member];
    const double reciprocal = group.reciprocals[member];
    std::uint32_t words[2] = {};
    POLYGEMM_UNROLLED
    for (int i = 0; i < Run::length; ++i) {
      const std::uint32_t quotient = low_word(fma(run.terms[i], reciprocal, integer_shifter));
      words[i / 4] |= ((run.low_bits[i] - quotient * modulus) & 0xff) << i % 4 * 8;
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

}  // namespace polygemm::core
