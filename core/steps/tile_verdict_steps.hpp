// The steps that give each tile of a product by residues its own verdict. They run in the order of
// this file, around the row statistics. docs/emulation.md explains them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/steps/emulation_steps.hpp"

namespace polygemm::core {

/// The largest keys (see `key_of`) that were met along one row of A and one column of B.
struct Sample {
  std::array<std::uint32_t, 2> of_rows;
  std::uint32_t of_terms;                ///< A term's key is the sum of its factors' keys.
  std::array<std::uint32_t, 2> of_ends;  ///< The same for the first and the last eighth of K.
  std::uint32_t has_zeros;
};

/// What these steps add up. It starts as zeros.
struct VerdictTotals {
  static constexpr int sample_count = 64;

  std::array<Sample, sample_count> samples;
  /// For each `Need` but the last, the segments of K in the spans of all tiles that have it.
  std::array<std::uint64_t, static_cast<std::size_t>(Need::nothing)> work;
};

/// Looks at a few elements of D, which are the same ones in every call of this size.
struct SampleStep {
  std::array<Numbers, 2> sides;
  std::int64_t batch;
  VerdictTotals* totals;
};

/// Gives up before the operands are read, if the samples show terms far below what their rows'
/// largest numbers could make. That only saves time, and never admits a product. It also guesses
/// whether the least count of moduli will do.
struct ScreenStep {
  const VerdictTotals* totals;
  RangeCheckResult* range_check;
  int most_binades;
};

/// What residues offer with one count of moduli.
struct Offer {
  double resolution;
  /// An element passes if its |A||B| is at least this share of the product of its rows' norms.
  double least_share;
};

struct Offers {
  int least_moduli;
  int count;
  std::array<Offer, 1 + RangeCheckResult::most_spare_moduli> by_spares;
};

/// Finds each tile's `Need`: at first from its two bands, and then again from its scores.
struct RateTilesStep {
  ElementRangeCheck guard;
  std::int64_t batch;
  Offers offers;
  VerdictTotals* totals;
  bool reads_scores;
  Predicate predicate;
};

/// The predicted seconds of each way to take the whole product, if it has no zeros to skip.
struct Prices {
  double product;     ///< The kernel's time for each modulus.
  double passes;      ///< The packs and the reconstruction, for each modulus.
  double magnitudes;  ///< Everything that the scores take.
  double fallback;
  double fallback_wave;  ///< The least that the fallback takes if it has any tile.
  bool kernel_skips;     ///< The product of residues takes only the time of its spans.
};

/// Chooses the count of moduli that is predicted to be fastest, with the tiles that need more left
/// to the fallback.
struct ChooseModuliStep {
  RangeCheckResult* range_check;
  const VerdictTotals* totals;
  Criterion criterion;
  Offers offers;
  Prices prices;
  double whole_work;  ///< The segments of K in all tiles.
  bool guards_elements;
  bool may_mix;    ///< The fallback can take single tiles.
  bool may_score;  ///< A product of magnitudes may follow.
  Predicate predicate;
};

/// Packs magnitudes as i8, rounded down, and cut off at 127.
struct MagnitudesStep : OperandPack {
  /// What the root mean square of a row's non-zeros becomes.
  static constexpr float typical = 24;
};

/// Lowers each tile's least score by a block of the product of magnitudes. An element's *score* is
/// the square of its sum, over the counts of non-zeros in its row and in its column.
struct ScoreStep {
  ConstMatrix sums;
  Corner corner;
  ElementRangeCheck guard;
  Predicate predicate;
};

/// The side of the diagonal that nobody needs.
enum class Skipped : std::uint8_t { none, above, below };

/// Whether a block lies wholly on that side. Its columns count real numbers, `col_width` to an
/// element.
POLYGEMM_HD bool is_beyond_diagonal(Skipped skipped, std::array<std::int64_t, 2> first,
                                    std::array<std::int64_t, 2> sides, int col_width) {
  if (skipped == Skipped::above) return (first[0] + sides[0]) * col_width <= first[1];
  return skipped == Skipped::below && first[1] + sides[1] <= first[0] * col_width;
}

/// Writes the `TileSpans` of one launch: for each product of Strassen's method, each matrix of the
/// batch, and then row by row. Extents are in real numbers, and arrays are for rows and columns.
struct SpansStep {
  Span* spans;
  ElementRangeCheck guard;
  Corner corner;
  std::int64_t batch;
  std::array<std::int64_t, 2> counts;
  std::array<std::int64_t, 2> sides;
  /// Those of a quarter of the block, with K last. They are zero without Strassen's method.
  std::array<std::int64_t, 3> halves;
  int term_width;  ///< The real terms that one of the kernel's stands for.
  int col_width;   ///< The real columns of one of D's.
  bool is_for_fallback;
  Skipped skipped;
  Predicate
      is_uneven;  ///< Unless this holds, the verdicts may not exist, and leave all tiles whole.
  Predicate predicate;
};

/// Moves the tiles that the fallback takes from the emulated counts to their own outcomes.
struct CountTilesStep {
  EmulationCounts::Count* counts;
  ElementRangeCheck guard;
  ConstMatrix d;  ///< Only for its extents and element.
  Predicate predicate;
};

}  // namespace polygemm::core
