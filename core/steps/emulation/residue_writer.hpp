// The first half of Ozaki's second scheme: numbers to residues. Every
// operation after the rounding to integers is exact.
//
// Complex numbers may take the 2M method. Under a modulus where s * s = -1, both x + sy and x - sy
// behave as x + iy does in sums and products. So two real products stand for the complex one.
#pragma once

#include <array>
#include <cstdint>

#include "core/steps/emulation/basis.hpp"
#include "core/steps/emulation/numbers.hpp"
#include "core/steps/emulation/strassen.hpp"

namespace polygemm::core {

/// A row is rounded to multiples of 2^(top + unit): the least power of two above the resolution
/// times its norm.
POLYGEMM_HD int unit_of(float norm, double resolution) {
  return detail::exponent_of(norm * resolution) + 1;
}

POLYGEMM_HD Run as_integers(Run run, int top, int unit) {
  const double to_top = detail::power_of_two(-top);
  const double to_units = detail::power_of_two(-unit);
  POLYGEMM_UNROLLED
  for (double& term : run.terms) term = rint(term * to_top * to_units);
  return run;
}

template <ResidueForm Form>
class ResidueWriter {
 public:
  static constexpr bool by_2m = Form == ResidueForm::by_2m;
  static constexpr bool by_strassen = Form == ResidueForm::by_strassen;
  /// For Strassen's method it takes a run for each half of the rows, which holds a few terms
  /// from each half of K.
  static constexpr int runs = by_strassen ? 2 : 1;

  /// `packed` is the first plane of the operand on that side.
  POLYGEMM_HD ResidueWriter(const Matrix& packed, int side)
      : packed_(packed), is_first_(side == 0) {}

  /// Writes the residues under `count` moduli. The column of `at` counts real terms.
  POLYGEMM_HD void write(const Run (&integers)[runs], int count, Position at) const {
    auto* to = static_cast<std::uint8_t*>(packed_.data) +
               offset_of(packed_, {at.batch, at.row, by_2m ? at.col >> 1 : at.col});
    POLYGEMM_ROLLED
    for (int first = 0; first < count; first += Group::size) {
      const Group& group = group_at(first / Group::size);
      // The bytes of the upper rows take fewer registers than what they are made from.
      // NOLINTNEXTLINE(misc-const-correctness): only some forms write it.
      Bytes upper[Group::size] = {};
      if constexpr (by_strassen) {
        const ShortRun rest = reduced(integers[0], group);
        POLYGEMM_UNROLLED
        for (int member = 0; member < Group::size; ++member)
          upper[member] = residues_of(rest, group, member);
      }
      const ShortRun rest = reduced(integers[runs - 1], group);
      POLYGEMM_UNROLLED
      for (int member = 0; member < Group::size; ++member) {
        if (first + member >= count) break;
        store(to, upper[member],
              residues_of(by_2m ? images_of(rest, group, member) : rest, group, member),
              group.moduli[member]);
        to += planes_of(Form) * plane_stride();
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

  /// The residues of a run under one modulus.
  struct alignas(8) Bytes {
    std::uint32_t words[2];
  };

  [[nodiscard]] POLYGEMM_HD std::int64_t plane_stride() const {
    return packed_.batch * packed_.batch_stride;
  }

  POLYGEMM_HD void store(std::uint8_t* to, Bytes upper, Bytes own, std::uint32_t modulus) const {
    if constexpr (by_strassen) {
      const std::uint32_t words[quarters] = {upper.words[0], upper.words[1], own.words[0],
                                             own.words[1]};
      is_first_ ? store_factors<0>(to, words, modulus) : store_factors<1>(to, words, modulus);
    } else if constexpr (by_2m) {
      // The second operand is read as the first row of its `factors`. That is its conjugate, whose
      // images change places.
      store_global(to + (is_first_ ? 0 : plane_stride()), 0, own.words[0]);
      store_global(to + (is_first_ ? plane_stride() : 0), 0, own.words[1]);
    } else {
      store_global(to, 0, own);
    }
  }

  template <int Side, int Product = 0>
  POLYGEMM_HD void store_factors(std::uint8_t* to, const std::uint32_t (&words)[quarters],
                                 std::uint32_t modulus) const {
    constexpr StrassenFactor factor = strassen_factor(Side, Product);
    const std::uint32_t first = words[factor.first];
    store_global(to, 0,
                 factor.sign == 0
                     ? first
                     : combined_bytes(first, factor.sign, words[factor.second], modulus));
    if constexpr (Product + 1 < strassen_products)
      store_factors<Side, Product + 1>(to + plane_stride(), words, modulus);
  }

  static POLYGEMM_HD const Group& group_at(int index) {
    static constexpr auto groups = [] {
      std::array<Group, ceil_div(most_moduli, Group::size)> all{};
      for (int i = 0; i < static_cast<int>(all.size()) * Group::size; ++i) {
        Group& group = all[i / Group::size];
        const int member = i % Group::size;
        // The last group is filled up with the first moduli.
        const int modulus =
            moduli[(by_2m ? first_complex_modulus : first_real_modulus) + i % most_moduli];
        group.product = (member == 0 ? 1 : group.product) * modulus;
        group.reciprocal = 1 / group.product;
        group.reciprocals[member] = 1.0 / modulus;
        group.moduli[member] = modulus;
        group.integer_roots[member] = by_2m ? root_of_minus_one(modulus) : 0;
        group.roots[member] = group.integer_roots[member];
      }
      return all;
    }();
    return groups[index];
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
  static POLYGEMM_HD Bytes residues_of(const ShortRun& run, const Group& group, int member) {
    const std::uint32_t modulus = group.moduli[member];
    const double reciprocal = group.reciprocals[member];
    Bytes bytes{};
    POLYGEMM_UNROLLED
    for (int i = 0; i < Run::length; ++i) {
      const std::uint32_t quotient = low_word(fma(run.terms[i], reciprocal, integer_shifter));
      bytes.words[i / 4] |= ((run.low_bits[i] - quotient * modulus) & 0xff) << i % 4 * 8;
    }
    return bytes;
  }

  const Matrix& packed_;
  bool is_first_;
};

}  // namespace polygemm::core
