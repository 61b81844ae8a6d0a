// The sweeps around the floating-point products of an emulation: those that split the operands into
// parts or embed complex ones, and the one that adds the partial products and applies the epilogue.
#pragma once

#include <cstdint>

#include "core/steps/emulation/complex_epilogue.hpp"
#include "core/steps/splitting.hpp"

namespace polygemm::core {

/// Rounds to a floating-point element of one or two bytes. The number must be within its range.
class PartRounder {
 public:
  POLYGEMM_HD explicit PartRounder(Element element)
      : fraction_bits_(detail::traits(element).fraction_bits),
        least_field_(1024 - detail::traits(element).bias),
        sign_shift_(32 - size_bits(element)),
        has_minus_zero_(detail::traits(element).encoding != detail::Encoding::minus_zero_nan) {}

  /// Returns the code of the rounded number, and leaves the remainder in `value`.
  POLYGEMM_HD std::uint32_t take(double& value) const {
    const std::uint32_t sign = high_word(value) & 0x80000000;
    const std::uint32_t field = greater(high_word(value) >> 20 & 0x7ff, least_field_);
    const double shifter = from_high_word(sign | (field + 52 - fraction_bits_) << 20);
    const double shifted = value + shifter;
    value -= shifted - shifter;
    // Codes are consecutive across binades, so a carry out of the fraction lands on the right one.
    const std::uint32_t magnitude = ((field - least_field_) << fraction_bits_) + low_word(shifted);
    return magnitude | (has_minus_zero_ || magnitude != 0 ? sign >> sign_shift_ : 0);
  }

 private:
  std::uint32_t fraction_bits_;
  std::uint32_t least_field_;
  std::uint32_t sign_shift_;
  bool has_minus_zero_;
};

struct SplitIntoParts {
  PartsStep step;

  /// Zeros fill the last group of terms.
  PackRuns<> places{step, round_up(step.packed.cols, step.together)};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    Position at = places.at(index);
    if (at.col < 0) return;
    Run rest = read_run(step, at);
    const double gain = detail::power_of_two(
        step.parts_top - load_field(step.statistics.data[statistics_index(step, at)].top));
    constexpr int together = in_two_parts.together;
    if (step.count == 2 && step.together == together) at.col += at.col & -together;
    const std::int64_t offset = offset_of(step.packed, at);
    if (step.packed.element != Element::f16) {
      return take_part<std::uint8_t>(step.packed.element, gain, rest, offset);
    }
    take_part<std::uint16_t>(Element::f16, gain, rest, offset + step.high_offset);
    if (step.count == 1) return;
    constexpr int low_gain = in_two_parts.low_gain;
    take_part<std::uint16_t>(Element::f16, 1 << low_gain, rest, offset + step.low_offset);
  }

 private:
  template <class Code>
  POLYGEMM_HD void take_part(Element element, double gain, Run& rest, std::int64_t offset) const {
    constexpr int per_word = 4 / sizeof(Code);
    struct alignas(Run::length * sizeof(Code)) Words {
      std::uint32_t items[Run::length / per_word];
    };
    const PartRounder rounder(element);
    Words words{};
    POLYGEMM_UNROLLED
    for (int i = 0; i < Run::length; ++i) {
      rest.terms[i] *= gain;
      words.items[i / per_word] |= rounder.take(rest.terms[i]) << i % per_word * 8 * sizeof(Code);
    }
    store_global(static_cast<Code*>(step.packed.data) + offset, 0, words);
  }
};

/// The range check has made sure that each number, times the gain, is a normal f32 or zero.
template <bool IsFused>
struct SplitIntoThreeParts {
  static constexpr int slots = in_three_parts.slots;

  PartsStep step;
  PackRuns<> places{step, round_up(step.packed.cols, step.together)};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    Position at = places.at(index);
    if (at.col < 0) return;
    const Run numbers = read_run(step, at);
    Words words[slots] = {};
    POLYGEMM_UNROLLED
    for (int i = 0; i < Run::length; ++i) {
      constexpr double gain = 1 << in_three_parts.gain;
      const auto number = static_cast<float>(numbers.terms[i] * gain);
      const float high = cut(bits_of(number));
      const float middle = nearest(number - high);
      const float parts[slots] = {high, middle, number - high - middle, nearest(number)};
      POLYGEMM_UNROLLED
      for (int slot = 0; slot < slots; ++slot)
        words[slot].items[i / 2] |= bits_of(parts[slot]) >> (i % 2 == 0 ? 16 : 0);
    }
    if constexpr (IsFused) {
      at.col += (slots - 1) * (at.col & -in_three_parts.together);
      POLYGEMM_UNROLLED
      for (int slot = 0; slot < slots; ++slot) store(at, slot, words[slot]);
    } else {
      at.col += in_three_parts.mixed_count * (at.col & -step.together);
      store_factors(at, words);
    }
  }

 private:
  struct alignas(chunk_bytes) Words {
    std::uint32_t items[Run::length / 2];
  };

  POLYGEMM_HD void store(Position at, int place, const Words& words) const {
    at.col += place * (IsFused ? in_three_parts.together : step.together);
    store_global(static_cast<std::uint16_t*>(step.packed.data) + offset_of(step.packed, at), 0,
                 words);
  }

  /// The small products come first, so that the accumulators round them while they are still small.
  template <int Product = 0>
  POLYGEMM_HD void store_factors(Position at, const Words (&words)[slots]) const {
    if constexpr (Product < in_three_parts.mixed_count) {
      constexpr Splitting::Pair pair = in_three_parts.mixed[Product];
      if (step.side == 0) store(at, Product, words[pair.a_slot]);
      if (step.side != 0) store(at, Product, words[pair.b_slot]);
      store_factors<Product + 1>(at, words);
    } else {
      store(at, Product, words[0]);
    }
  }

  static POLYGEMM_HD std::uint32_t bits_of(float value) {
    return detail::bit_cast<std::uint32_t>(value);
  }
  /// A bf16 is the upper half of an f32.
  static POLYGEMM_HD float cut(std::uint32_t bits) {
    return detail::bit_cast<float>(bits & 0xffff0000);
  }
  static POLYGEMM_HD float nearest(float value) {
    return cut(bits_of(value) + 0x7fff + (bits_of(value) >> 16 & 1));
  }
};

struct Embed {
  EmbedStep step;
  PackRuns<> places{step, step.packed.cols};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position at = places.at(index);
    if (at.col < 0) return;
    const Run terms = read_run(step, at);
    const Element element = step.packed.element;
    if (element == Element::f64) return store_as<Element::f64>(terms, at);
    if (element == Element::f32) return store_as<Element::f32>(terms, at);
    POLYGEMM_UNROLLED
    for (int i = 0; i < Run::length; ++i) {
      if (at.col + i >= step.packed.cols) break;
      store_code(step.packed.data, size_bytes(element), offset_of(step.packed, at) + i,
                 detail::encode(element, terms.terms[i], false));
    }
  }

 private:
  template <Element E>
  POLYGEMM_HD void store_as(const Run& terms, Position at) const {
    using Code = CodeOfSize<size_bytes(E)>;
    constexpr int width = chunk_bytes / sizeof(Code);
    struct alignas(chunk_bytes) Codes {
      Code items[width];
    };
    POLYGEMM_UNROLLED
    for (int first = 0; first < Run::length; first += width) {
      if (at.col + first >= step.packed.cols) break;
      Codes codes;
      POLYGEMM_UNROLLED
      for (int i = 0; i < width; ++i)
        codes.items[i] = static_cast<Code>(detail::encode(E, terms.terms[first + i]));
      store_global(static_cast<Code*>(step.packed.data) + offset_of(step.packed, at) + first, 0,
                   codes);
    }
  }
};

struct Gather {
  GatherStep step;
  BlockNeighbours places{step.sums};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position at = places.at(index);
    const Position first{step.corner.batch + at.batch, step.corner.row + at.row,
                         step.corner.col + at.col};
    const unsigned wanted = neighbours_inside(at.col, step.sums.cols);
    Neighbours neighbours{};
    for (int part = 0; part < step.count; ++part) {
      const std::int64_t offset =
          offset_of(step.sums, {at.batch + part * step.sums.batch, at.row, at.col});
      const double weight = part == 0 ? step.weights[0] : step.weights[1];
      POLYGEMM_UNROLLED
      for (int i = 0; i < Neighbours::count; ++i) {
        if ((wanted >> i & 1) == 0) continue;
        const double sum = step.sums.element == Element::f64
                               ? load_global<double>(step.sums.data, offset + i)
                               : load_global<float>(step.sums.data, offset + i);
        neighbours.sums[i] = fma(sum, weight, neighbours.sums[i]);
      }
    }
    POLYGEMM_UNROLLED
    for (int i = 0; i < Neighbours::count; ++i) {
      if ((wanted >> i & 1) == 0 || step.statistics[0].data == nullptr) continue;
      neighbours.sums[i] *=
          scale_at(0, first.batch, first.row) * scale_at(1, first.batch, first.col + i);
    }
    NeighboursEpilogue(step.epilogue).finish(first, neighbours, wanted);
  }

 private:
  [[nodiscard]] POLYGEMM_HD double scale_at(int side, std::int64_t batch, std::int64_t row) const {
    return load_global<float>(step.statistics[side].units,
                              index_of(step.statistics[side], batch, row));
  }
};

}  // namespace polygemm::core
