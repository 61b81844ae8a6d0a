// Finds the bands, the verdict and the span of a tile. Positions are in D, in real numbers.
#pragma once

#include <cstdint>

#include "core/steps/emulation/numbers.hpp"

namespace polygemm::core {

POLYGEMM_HD std::int64_t band_of(const VerdictTiles& tiles, int side, std::int64_t row) {
  return quotient(row, tiles.per_side[side]);
}

POLYGEMM_HD Spread* band_at(const VerdictTiles& tiles, int side, std::int64_t batch,
                            std::int64_t band) {
  return tiles.bands[side] + (tiles.are_batched[side] ? batch * tiles.counts[side] : 0) + band;
}

/// `tile` counts tiles.
POLYGEMM_HD TileVerdict* verdict_at(const VerdictTiles& tiles, Position tile) {
  return tiles.verdicts + (tile.batch * tiles.counts[0] + tile.row) * tiles.counts[1] + tile.col;
}

POLYGEMM_HD TileVerdict* verdict_on(const VerdictTiles& tiles, Position element) {
  return verdict_at(
      tiles, {element.batch, band_of(tiles, 0, element.row), band_of(tiles, 1, element.col)});
}

/// How a tile is computed.
enum class Fate : std::uint8_t {
  residues,
  zeros,  ///< The reconstruction writes it without a product.
  other,  ///< By the fallback, or else element by element as each one's range check says.
};

/// `spares` is that of the `RangeCheckResult`.
POLYGEMM_HD Fate fate_of(Need need, int spares) {
  if (need == Need::nothing) return spares < 0 ? Fate::other : Fate::zeros;
  return static_cast<int>(need) <= spares ? Fate::residues : Fate::other;
}

POLYGEMM_HD Span overlap_of(Span one, Span other) {
  return {greater(one.first, other.first), lesser(one.end, other.end)};
}

/// The shortest span that holds both.
POLYGEMM_HD Span hull_of(Span one, Span other) {
  if (one.is_empty() || other.is_empty()) return one.is_empty() ? other : one;
  return {lesser(one.first, other.first), greater(one.end, other.end)};
}

/// Where some rows of an operand have their non-zeros, in whole segments.
struct Reach {
  Span span;
  bool spoils_zeros = false;  ///< No zero of the other operand may be skipped against them.
};

/// The bands that hold `count` rows from `first` on. Those beyond the operand do not count.
POLYGEMM_HD Span bands_over(const VerdictTiles& tiles, int side, std::int64_t first,
                            std::int64_t count) {
  return {
      static_cast<int>(band_of(tiles, side, first)),
      static_cast<int>(lesser(band_of(tiles, side, first + count - 1) + 1, tiles.counts[side]))};
}

POLYGEMM_HD Reach reach_of(const ElementRangeCheck& guard, int side, std::int64_t batch,
                           Span bands) {
  const auto depth = static_cast<int>(guard.criterion.depth);
  const int segments = ceil_div(depth, Spread::segment_terms);
  Reach reach;
  POLYGEMM_ROLLED
  for (int band = bands.first; band < bands.end; ++band) {
    const Spread& worst = *band_at(guard.tiles, side, batch, band);
    const float from_start = load_field(worst.from_start);
    if (from_start > static_cast<float>(segments)) return {{0, depth}, true};
    const Span own{(segments - static_cast<int>(load_field(worst.to_end))) * Spread::segment_terms,
                   lesser(static_cast<int>(from_start) * Spread::segment_terms, depth)};
    reach.span = hull_of(reach.span, own);
  }
  return reach;
}

/// The terms that the tiles of these bands cannot skip. It starts at a whole segment.
POLYGEMM_HD Span span_of(const ElementRangeCheck& guard, std::int64_t batch, Span down,
                         Span across) {
  const Reach a = reach_of(guard, 0, batch, down);
  const Reach b = reach_of(guard, 1, batch, across);
  if (a.spoils_zeros || b.spoils_zeros) return a.spoils_zeros ? a.span : b.span;
  return overlap_of(a.span, b.span);
}

}  // namespace polygemm::core
