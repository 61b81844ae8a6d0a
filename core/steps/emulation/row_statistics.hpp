// Computes a row's statistics in two passes over it. Each gathers only maxima and integer sums, so
// the result does not depend on how threads share the row.
#pragma once

#include <cstdint>

#include "core/steps/emulation/residue_writer.hpp"

namespace polygemm::core {

/// A 32-bit key that orders magnitudes to 19 fraction bits, and grows like their logarithm. Only
/// zero has the key zero.
POLYGEMM_HD std::uint32_t key_of(double value) {
  return (high_word(value) & 0x7fffffff) | lesser(low_word(value), 1U);
}
inline constexpr int key_fraction_bits = 20;

POLYGEMM_HD int exponent_of_key(std::uint32_t key) {
  return static_cast<int>(key >> key_fraction_bits) - 1023;
}

/// What the first pass over a row gathers. Both passes start from a struct of zeros.
struct FirstReading {
  std::uint64_t key_sum;
  std::uint64_t bits;  ///< The OR of all the numbers' bits.
  std::uint32_t most;
  /// The least nonzero key, negated so that a maximum finds it and skips zeros.
  std::uint32_t minus_least;
  std::uint32_t count;       ///< The number of nonzero terms.
  std::uint32_t from_start;  ///< As in `Spread`, but never infinite.
  std::uint32_t not_first;   ///< The complement of the first segment that has a non-zero.
  std::uint32_t padding;

  /// The run starts at term `k`.
  POLYGEMM_HD void add(const Run& run, std::uint32_t k) {
    const std::uint32_t before = count;
    POLYGEMM_UNROLLED
    for (int i = 0; i < Run::length; i += 2) {
      const std::uint32_t first = key_of(run.terms[i]);
      const std::uint32_t second = key_of(run.terms[i + 1]);
      key_sum += first + second;
      bits |= detail::bit_cast<std::uint64_t>(run.terms[i]) |
              detail::bit_cast<std::uint64_t>(run.terms[i + 1]);
      most = greater(most, greater(first, second));
      minus_least = greater(minus_least, greater(-first, -second));
      count += lesser(first, 1U) + lesser(second, 1U);
    }
    if (count == before) return;
    from_start = greater(from_start, k / Spread::segment_terms + 1);
    not_first = greater(not_first, ~(k / Spread::segment_terms));
  }

  POLYGEMM_HD void add(const FirstReading& other) {
    key_sum += other.key_sum;
    bits |= other.bits;
    most = greater(most, other.most);
    minus_least = greater(minus_least, other.minus_least);
    count += other.count;
    from_start = greater(from_start, other.from_start);
    not_first = greater(not_first, other.not_first);
  }

  [[nodiscard]] POLYGEMM_HD int top() const { return exponent_of_key(most); }
  [[nodiscard]] POLYGEMM_HD int least() const { return exponent_of_key(-minus_least); }

  [[nodiscard]] POLYGEMM_HD bool is_fit(const RowLimits& limits) const {
    return count > 0 && least() >= limits.least && top() >= limits.least_top &&
           top() <= limits.most_top;
  }

  /// The key of half the geometric mean of the nonzero magnitudes. The row must be fit.
  [[nodiscard]] POLYGEMM_HD std::uint32_t typical_key() const {
    constexpr std::uint32_t binade = 1U << key_fraction_bits;
    return greater(static_cast<std::uint32_t>(key_sum / count), binade + 1) - binade;
  }
};

/// What the second pass gathers. Magnitudes are rounded to whole steps of 2^(top - step_bits).
struct SecondReading {
  static constexpr int step_bits = 15;

  std::uint64_t step_sum;
  std::uint64_t square_sum;
  std::uint64_t large_count;  ///< The number of terms of at least the typical magnitude.

  POLYGEMM_HD void add(const Run& run, int top, std::uint32_t typical_key) {
    const double gain = detail::power_of_two(step_bits - top);
    std::uint32_t steps_of_run = 0;
    std::uint32_t large_of_run = 0;
    POLYGEMM_UNROLLED
    for (const double term : run.terms) {
      const std::uint32_t steps = low_word(fma(fabs(term), gain, integer_shifter));
      steps_of_run += steps;
      square_sum += std::uint64_t{steps} * steps;
      large_of_run += fabs(term) >= from_high_word(typical_key) ? 1 : 0;
    }
    step_sum += steps_of_run;
    large_count += large_of_run;
  }

  POLYGEMM_HD void add(const SecondReading& other) {
    step_sum += other.step_sum;
    square_sum += other.square_sum;
    large_count += other.large_count;
  }
};

/// A GPU keeps these in the place of a row's statistics, until a later pass has a thread for each
/// row.
struct Readings {
  FirstReading first;
  SecondReading second;
};
static_assert(sizeof(Readings) <= sizeof(RowStatistics));

/// An upper bound on the 2-norm of a fit row, over the power of two of its largest magnitude.
POLYGEMM_HD double norm_of(const FirstReading& first, const SecondReading& second) {
  // Rounding took at most half a step from each number. The last factor covers the roundings here.
  return fma(0.5, sqrt(static_cast<double>(first.count)),
             sqrt(static_cast<double>(second.square_sum))) *
         (detail::power_of_two(-SecondReading::step_bits) * (1 + 0x1p-20));
}

/// Combines the two passes. The second is ignored unless the row is fit.
POLYGEMM_HD RowStatistics statistics_of(const RowStatisticsStep& step,
                                        const RowStatisticsStep::Side& side,
                                        const FirstReading& first, const SecondReading& second) {
  RowStatistics statistics{{}, 0, 1};
  Spread& spread = statistics.spread;
  if (first.count == 0) return statistics;
  const int top = first.top();
  // Every number has at least the trailing zeros that all have in common.
  const std::uint64_t significands = first.bits | std::uint64_t{1} << 52;
  const int unused_bits = detail::exponent_of(static_cast<double>(significands & -significands));
  const int digits = 53 - unused_bits;
  spread.largest = static_cast<float>(Spread::exponent_bias + top);
  spread.digits = static_cast<float>(digits);
  spread.terms = static_cast<float>(first.count);
  if (!first.is_fit(step.limits)) {
    spread.reach = spread.from_start = static_cast<float>(detail::infinity());
    return statistics;
  }
  // The last bits of two numbers of this size still have a product that a double holds.
  constexpr int least_without_underflow = -484;
  spread.from_start = static_cast<float>(
      first.least() < least_without_underflow ? detail::infinity() : first.from_start);
  spread.to_end =
      static_cast<float>(ceil_div(side.numbers.depth(), Spread::segment_terms) - ~first.not_first);
  const auto depth = static_cast<double>(side.numbers.depth());
  const double one_step = detail::power_of_two(-SecondReading::step_bits);
  // Rounding took at most half a step from each number.
  const double count = first.count;
  const double sum = fma(0.5, count, static_cast<double>(second.step_sum)) * one_step;
  const double norm = norm_of(first, second);
  statistics.top = top;
  statistics.norm = static_cast<float>(norm);

  const int lowest_bit = greater(first.least() - 52 + unused_bits, side.least_bit);
  const double reference = step.refers_to_norm ? norm : 1;
  const auto in_top_binade = [&](std::uint32_t key) {
    return from_high_word(key) * detail::power_of_two(-top);
  };
  const double typical = in_top_binade(first.typical_key());
  spread.reach = static_cast<float>(Spread::exponent_bias + top + detail::exponent_of(norm) + 1);
  spread.smallness = static_cast<float>(Spread::exponent_bias - top);
  spread.over_least = static_cast<float>(reference / in_top_binade(-first.minus_least));
  // No number changes if the resolution is at most half of the row's lowest bit.
  spread.over_safe =
      step.refers_to_norm
          ? static_cast<float>(norm * detail::power_of_two(lesser(top - lowest_bit + 1, 1000)))
          : spread.over_least;
  spread.over_typical = static_cast<float>(reference / typical);
  spread.mean_over_typical = static_cast<float>(sum / depth / typical);
  spread.small_share =
      static_cast<float>((depth - static_cast<double>(second.large_count)) / depth);
  spread.zero_share = static_cast<float>((depth - count) / depth);
  // The unit that divides all the numbers is at most the least of them, and at most the last bit
  // that the longest would have in the top binade.
  spread.coarseness = static_cast<float>(
      detail::power_of_two(greater(lesser(first.least() - top, 1 - digits), -1000)) / typical);
  return statistics;
}

POLYGEMM_HD void store_statistics(const RowStatisticsStep& step,
                                  const RowStatisticsStep::Side& side, std::int64_t batch,
                                  std::int64_t stored_row, const RowStatistics& statistics) {
  const int copies = copies_of_each_row(side.numbers);
  for (int copy = 0; copy < copies; ++copy) {
    const std::int64_t index = index_of(side.statistics, batch, stored_row * copies + copy);
    store_global(side.statistics.data, index, statistics);
    if (step.early.resolution > 0)
      store_global<std::int32_t>(side.statistics.units, index,
                                 statistics.top + unit_of(statistics.norm, step.early.resolution));
    if (step.refers_to_norm) continue;
    store_global(side.statistics.units, index,
                 static_cast<float>(detail::power_of_two(statistics.top - step.parts_top)));
  }
}

/// Writes the early residues of one row, a run at a time.
template <ResidueForm Form>
class EarlyRow {
 public:
  POLYGEMM_HD EarlyRow(const RowStatisticsStep& step, int side, const FirstReading& first,
                       const SecondReading& second)
      : writer_(step.sides[side].packed, side),
        moduli_(step.early.moduli),
        top_(first.is_fit(step.limits) ? first.top() : 0),
        unit_(unit_of(first.is_fit(step.limits) ? static_cast<float>(norm_of(first, second)) : 1,
                      step.early.resolution)) {}

  static POLYGEMM_HD bool is_wanted(const RowStatisticsStep& step, int side, std::int64_t batch,
                                    std::int64_t stored_row) {
    const Matrix& packed = step.sides[side].packed;
    return batch < packed.batch && stored_row < packed.rows && holds(step.early.predicate);
  }

  POLYGEMM_HD void write(const Run& run, Position at) const {
    writer_.write({as_integers(run, top_, unit_)}, moduli_, at);
  }

 private:
  ResidueWriter<Form> writer_;
  int moduli_;
  int top_;
  int unit_;
};

}  // namespace polygemm::core
