// Writes the `TileSpans` of a launch: from the tiles' verdicts, across which its own tiles may lie,
// and from the triangle that the caller needs.
#pragma once

#include <cstdint>

#include "core/steps/emulation/strassen.hpp"
#include "core/steps/emulation/verdict_tiles.hpp"
#include "core/steps/outer_steps.hpp"
#include "core/steps/tile_verdict_steps.hpp"

namespace polygemm::core {

struct FindSpans {
  SpansStep step;
  Places places{(step.halves[0] > 0 ? strassen_products : 1) * step.batch, step.counts[0],
                step.counts[1]};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position place = places.at(index);
    const Position first{step.corner.batch + place.batch % step.batch,
                         step.corner.row + place.row * step.sides[0],
                         step.corner.col + place.col * step.sides[1]};
    const Span span =
        is_skipped(first)        ? Span{}
        : !holds(step.is_uneven) ? Span{0, static_cast<int>(step.guard.criterion.depth)}
        : step.halves[0] > 0     ? of_product(first, static_cast<int>(place.batch / step.batch))
                                 : of_whole(first);
    store_global(step.spans, index,
                 Span{span.first / step.term_width, ceil_div(span.end, step.term_width)});
  }

 private:
  [[nodiscard]] POLYGEMM_HD bool is_skipped(Position first) const {
    return is_beyond_diagonal(step.skipped, {first.row, first.col}, step.sides, step.col_width);
  }

  /// A tile that is wanted must be written even if it has no terms.
  static POLYGEMM_HD Span never_empty(Span span) { return span.is_empty() ? Span{0, 1} : span; }

  [[nodiscard]] POLYGEMM_HD Span bands_from(int side, std::int64_t first, int half) const {
    return bands_over(step.guard.tiles, side, first + half * step.halves[side], step.sides[side]);
  }

  [[nodiscard]] POLYGEMM_HD bool is_wanted(Position first, int quarter) const {
    const int spares = load_field(step.guard.range_check->spares);
    const Span down = bands_from(0, first.row, quarter / 2);
    const Span across = bands_from(1, first.col, quarter % 2);
    POLYGEMM_ROLLED
    for (int row = down.first; row < down.end; ++row) {
      POLYGEMM_ROLLED
      for (int col = across.first; col < across.end; ++col) {
        const Fate fate = fate_of(
            load_field(verdict_at(step.guard.tiles, {first.batch, row, col})->need), spares);
        if (fate == Fate::residues
                ? !step.is_for_fallback
                : fate == Fate::other && (step.is_for_fallback || step.guard.guards_elements))
          return true;
      }
    }
    return false;
  }

  [[nodiscard]] POLYGEMM_HD Span of_whole(Position first) const {
    if (!is_wanted(first, 0)) return {};
    return never_empty(
        span_of(step.guard, first.batch, bands_from(0, first.row, 0), bands_from(1, first.col, 0)));
  }

  [[nodiscard]] POLYGEMM_HD Span of_product(Position first, int product) const {
    bool wanted = false;
    POLYGEMM_ROLLED
    for (int quarter = 0; quarter < quarters && !wanted; ++quarter)
      wanted = strassen_sum(quarter).takes(product) && is_wanted(first, quarter);
    if (!wanted) return {};
    return never_empty(overlap_of(of_factor(0, first.batch, first.row, product),
                                  of_factor(1, first.batch, first.col, product)));
  }

  [[nodiscard]] POLYGEMM_HD Span of_factor(int side, std::int64_t batch, std::int64_t row,
                                           int product) const {
    StrassenFactor factor{};
    // A table that is indexed at run time would lie on a GPU's stack.
    POLYGEMM_UNROLLED
    for (int known = 0; known < strassen_products; ++known)
      factor = known == product ? strassen_factor(side, known) : factor;
    const auto depth = static_cast<int>(step.halves[2]);
    const auto of_quarter = [&](int quarter) {
      const Span all = reach_of(step.guard, side, batch, bands_from(side, row, quarter / 2)).span;
      const int before = quarter % 2 * depth;
      return overlap_of({all.first - before, all.end - before}, {0, depth});
    };
    return hull_of(of_quarter(factor.first), of_quarter(factor.second));
  }
};

struct FindLowerSpans {
  LowerSpansStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return step.down * step.across; }

  POLYGEMM_HD void run(std::int64_t index) const {
    const bool is_skipped = is_beyond_diagonal(
        Skipped::above,
        {index / step.across * step.tile_rows, index % step.across * step.tile_cols},
        {step.tile_rows, step.tile_cols}, 1);
    store_global(step.spans, index, Span{0, is_skipped ? 0 : step.depth});
  }
};

}  // namespace polygemm::core
