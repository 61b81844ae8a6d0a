// Bounds each element's |A||B| from below, by one product of bytes. Unlike the row statistics, this
// knows whether the large numbers of a row meet those of a column.
#pragma once

#include <cstdint>

#include "core/steps/emulation/verdict_tiles.hpp"
#include "core/steps/portable/atomics.hpp"
#include "core/steps/tile_verdict_steps.hpp"

namespace polygemm::core {

struct PackMagnitudes {
  MagnitudesStep step;
  PackRuns<> places{step, step.packed.cols};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position at = places.at(index);
    if (at.col < 0) return;
    const Run run = read_run(step, at);
    const RowStatistics& statistics = step.statistics.data[statistics_index(step, at)];
    const double to_top = detail::power_of_two(-load_field(statistics.top));
    const double gain = MagnitudesStep::typical * sqrtf(load_field(statistics.spread.terms)) /
                        load_field(statistics.norm);
    std::uint64_t bytes = 0;
    POLYGEMM_UNROLLED
    for (int i = 0; i < Run::length; ++i) {
      // A NaN becomes the limit too. Its tiles are out of range, whatever their scores.
      const double magnitude = fmin(fabs(run.terms[i]) * to_top * gain, 127.0);
      bytes |= static_cast<std::uint64_t>(static_cast<int>(magnitude)) << 8 * i;
    }
    store_global(static_cast<std::uint8_t*>(step.packed.data) + offset_of(step.packed, at), 0,
                 bytes);
  }
};

/// The least share of the product of two rows' norms that their |A||B| has, given their score.
POLYGEMM_HD double share_of(const TileVerdict& verdict) {
  // The margin covers the roundings of the gains and the score, and those of any sum of |A||B|.
  constexpr double unit = (1 - 0x1p-10) / (MagnitudesStep::typical * MagnitudesStep::typical);
  if (verdict.least_score == 0) return detail::infinity();
  return unit * sqrt(double{detail::bit_cast<float>(~verdict.least_score)});
}

/// An item takes a piece of a pair of columns.
struct Score {
  static constexpr int piece = 16;

  ScoreStep step;
  Places places{step.sums.batch, ceil_div(step.sums.rows, piece), ceil_div(step.sums.cols, 2)};
  float segments = static_cast<float>(
      ceil_div(static_cast<int>(step.guard.criterion.depth), Spread::segment_terms));

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position place = places.at(index);
    const Position first{place.batch, piece * place.row, 2 * place.col};
    const Position in_d{step.corner.batch + first.batch, step.corner.row + first.row,
                        step.corner.col + first.col};
    const VerdictTiles& tiles = step.guard.tiles;
    const std::int64_t second = first.col + 1 < step.sums.cols ? 1 : 0;
    const Line cols[] = {line_at(1, in_d.batch, in_d.col),
                         line_at(1, in_d.batch, in_d.col + second)};
    const std::int64_t last = lesser<std::int64_t>(step.sums.rows - first.row, piece) - 1;
    // A band has more rows than a piece, so a piece lies in at most two.
    const std::int64_t in_first_band =
        (band_of(tiles, 0, in_d.row) + 1) * tiles.sides[0] - in_d.row;
    std::uint32_t of_first_band = 0;
    std::uint32_t of_next_band = 0;
    POLYGEMM_UNROLLED
    for (int turn = 0; turn < piece; ++turn) {
      const auto row = lesser<std::int64_t>(turn, last);
      const std::int64_t offset = offset_of(step.sums, {first.batch, first.row + row, first.col});
      const Line line = line_at(0, in_d.batch, in_d.row + row);
      const std::uint32_t both =
          greater(score_at(offset, line, cols[0]), score_at(offset + second, line, cols[1]));
      of_first_band = greater(of_first_band, row < in_first_band ? both : 0);
      of_next_band = greater(of_next_band, row < in_first_band ? 0 : both);
    }
    TileVerdict* const verdict = verdict_on(tiles, in_d);
    raise_atomically(&verdict->least_score, of_first_band);
    if (of_next_band != 0) raise_atomically(&verdict[tiles.counts[1]].least_score, of_next_band);
  }

 private:
  /// What a score needs of a row's `Spread`.
  struct Line {
    float weight;  ///< One over its count of non-zeros.
    float from_start;
    float to_end;
  };

  [[nodiscard]] POLYGEMM_HD Line line_at(int side, std::int64_t batch, std::int64_t row) const {
    const RowStatisticsArray& statistics = step.guard.statistics[side];
    const Spread& spread = statistics.data[index_of(statistics, batch, row)].spread;
    return {1 / fmaxf(load_field(spread.terms), 1), load_field(spread.from_start),
            load_field(spread.to_end)};
  }

  /// An element whose row and column have their non-zeros in different segments is exact, and
  /// lowers no score.
  [[nodiscard]] POLYGEMM_HD std::uint32_t score_at(std::int64_t offset, const Line& row,
                                                   const Line& col) const {
    const auto sum = static_cast<float>(load_global<std::int32_t>(step.sums.data, offset));
    const bool is_zero =
        fminf(row.from_start + col.to_end, col.from_start + row.to_end) <= segments;
    return is_zero ? 0 : ~detail::bit_cast<std::uint32_t>(sum * sum * (row.weight * col.weight));
  }
};

}  // namespace polygemm::core
