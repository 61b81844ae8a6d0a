// The part of a `ChainsStep` that the host and the GPUs share: which elements of D to compute, and
// their epilogue. Only the dot products are left to each backend, so all choose the same elements
// and give them the same bits. Positions are in D, and a complex element counts as two columns.
#pragma once

#include <cstdint>

#include "core/steps/emulation/complex_epilogue.hpp"
#include "core/steps/emulation/range_check.hpp"
#include "core/steps/emulation/verdict_tiles.hpp"
#include "core/steps/portable/fused_post_ops.hpp"

namespace polygemm::core {

/// The range check's outcome for one group of `Neighbours`, as a bit for each element.
struct Rulings {
  unsigned refused;
  unsigned doubted;
};

class ChainedElements {
 public:
  POLYGEMM_HD explicit ChainedElements(const ChainsStep& step) : step_(step) {}

  /// Positions outside the step's block of D get neither bit.
  [[nodiscard]] POLYGEMM_HD Rulings rulings_at(Position first) const {
    const Position at = in_block(first);
    if (at.row >= step_.marks.rows || at.col >= step_.marks.cols) return {0, 0};
    const unsigned inside = neighbours_inside(at.col, step_.marks.cols);
    if (step_.guard.range_check == nullptr) return {inside, 0};
    Rulings rulings{0, 0};
    const Spread row = load_field(statistics_of(0, first.batch, first.row)).spread;
    POLYGEMM_ROLLED
    for (int i = 0; (inside >> i) != 0; ++i) {
      const TileVerdict verdict =
          load_field(*verdict_on(step_.guard.tiles, {first.batch, first.row, first.col + i}));
      if (fate_of(verdict.need, 0) != Fate::other) continue;
      const Ruling ruling =
          ruling_on(row, load_field(statistics_of(1, first.batch, first.col + i)).spread,
                    load_field(step_.guard.range_check->resolution), step_.guard.criterion);
      rulings.refused |= ruling == Ruling::refused ? 1U << i : 0;
      rulings.doubted |= ruling == Ruling::doubted && !verdict.has_no_doubts ? 1U << i : 0;
    }
    return rulings;
  }

  struct Terms {
    std::int64_t first;
    std::int64_t end;
  };

  /// The terms that can change a sum in the square of this side. They start at a whole segment.
  [[nodiscard]] POLYGEMM_HD Terms terms_of(Position corner, int side) const {
    if (step_.guard.range_check == nullptr) return {0, step_.sides[0].depth()};
    const VerdictTiles& tiles = step_.guard.tiles;
    const Span span = span_of(step_.guard, corner.batch, bands_over(tiles, 0, corner.row, side),
                              bands_over(tiles, 1, corner.col, side));
    return {span.first, greater(span.first, span.end)};
  }

  /// Returns which of the `doubted` elements need a chain, given their |A||B| in `magnitudes`. For
  /// each operand, residues change a sum by about their resolution times the product of the two
  /// rows' norms, and they are refused where that reaches one native rounding. It always does if
  /// they changed a number of a product that is natively exact, since the change is at least that
  /// number's last bit. Unless `is_whole`, the magnitudes cover only some of the terms, and an
  /// element that is refused now may pass once the rest are added.
  [[nodiscard]] POLYGEMM_HD unsigned refused_among(Position first, Neighbours magnitudes,
                                                   unsigned doubted, bool is_whole = true) const {
    unsigned refused = 0;
    POLYGEMM_ROLLED
    for (int i = 0; (doubted >> i) != 0; ++i, magnitudes = without_first(magnitudes)) {
      // If every term is zero, residues and a chain both give zero.
      if ((doubted >> i & 1) == 0 || (is_whole && magnitudes.sums[0] == 0)) continue;
      const RowStatistics& a = statistics_of(0, first.batch, first.row);
      const RowStatistics& b = statistics_of(1, first.batch, first.col + i);
      // The power of two is applied in two halves, since it may be out of a double's range.
      const int exponent = -load_field(a.top) - load_field(b.top);
      const double magnitude = magnitudes.sums[0] * detail::power_of_two(exponent / 2) *
                               detail::power_of_two(exponent - exponent / 2);
      const double norms = double{load_field(a.norm)} * load_field(b.norm);
      if (2 * load_field(step_.guard.range_check->resolution) * norms >=
          step_.guard.criterion.native_roundoff * magnitude)
        refused |= 1U << i;
    }
    if (!is_complex(step_.epilogue.d.element)) return refused;
    // The two parts of a complex number are finished together.
    constexpr unsigned real_parts = 0b0101;
    return ((refused | refused >> 1) & real_parts) * 0b11;
  }

  /// Applies the epilogue to the `wanted` elements and stores them. With post-ops, it returns the
  /// `amax_bits` of the largest.
  [[nodiscard]] POLYGEMM_HD std::uint32_t finish(Position first, Neighbours neighbours,
                                                 unsigned wanted) const {
    const Epilogue& epilogue = step_.epilogue;
    const bool wraps = epilogue.d.element == Element::i32;
    if (!wraps && !step_.post_ops.is_used())
      NeighboursEpilogue(step_.epilogue).finish(first, neighbours, wanted);
    std::uint32_t largest = 0;
    POLYGEMM_ROLLED
    for (int i = 0; (wanted >> i) != 0; ++i, neighbours = without_first(neighbours)) {
      if ((wanted >> i & 1) == 0) continue;
      const Position at{first.batch, first.row, first.col + i};
      if (step_.marks.data != nullptr) mark(in_block(at));
      if (wraps) finish_element(epilogue, at, neighbours.sums[0], load_c(epilogue, at));
      if (!step_.post_ops.is_used()) continue;
      largest =
          greater(largest, finish_with_post_ops(epilogue, step_.post_ops, at, neighbours.sums[0]));
    }
    return largest;
  }

 private:
  /// Registers cannot be indexed at run time, so loops shift the next sum into the first place.
  static POLYGEMM_HD Neighbours without_first(const Neighbours& all) {
    return {{all.sums[1], all.sums[2], all.sums[3], 0}};
  }

  [[nodiscard]] POLYGEMM_HD Position in_block(Position at) const {
    return {at.batch - step_.corner.batch, at.row - step_.corner.row, at.col - step_.corner.col};
  }

  POLYGEMM_HD void mark(Position at) const {
    if (step_.marks_pairs) at.col >>= 1;
    store_global(step_.marks.data, offset_of(step_.marks, at), std::uint8_t{ChainsStep::mark});
  }

  [[nodiscard]] POLYGEMM_HD const RowStatistics& statistics_of(int side, std::int64_t batch,
                                                               std::int64_t row) const {
    const RowStatisticsArray& statistics = step_.guard.statistics[side];
    return statistics.data[index_of(statistics, batch, row)];
  }

  const ChainsStep& step_;
};

}  // namespace polygemm::core
