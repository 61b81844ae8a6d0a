// Rates each tile of a product by residues, and chooses the count of moduli. No product here feeds
// an addition but by `fma`, so every backend decides alike.
#pragma once

#include <cstdint>

#include "core/steps/emulation/magnitudes.hpp"
#include "core/steps/emulation/range_check.hpp"

namespace polygemm::core {

struct RateTiles {
  RateTilesStep step;
  Places places{step.batch, step.guard.tiles.counts[0], step.guard.tiles.counts[1]};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position tile = places.at(index);
    const auto row = static_cast<int>(tile.row);
    const auto col = static_cast<int>(tile.col);
    const Span span = span_of(step.guard, tile.batch, {row, row + 1}, {col, col + 1});
    TileVerdict& verdict = *verdict_at(step.guard.tiles, tile);
    if (span.is_empty()) return store_global(&verdict.need, 0, Need::nothing);
    const auto work =
        static_cast<std::uint64_t>(ceil_div(span.end - span.first, Spread::segment_terms));
    if (step.reads_scores) add_atomically(total_of(load_field(verdict.need)), -work);
    const Need need = step.reads_scores ? by_scores(verdict) : by_bands(tile);
    store_global(&verdict.need, 0, need);
    add_atomically(total_of(need), work);
  }

 private:
  [[nodiscard]] POLYGEMM_HD std::uint64_t* total_of(Need need) const {
    return &step.totals->work[static_cast<int>(need)];
  }

  [[nodiscard]] POLYGEMM_HD Need by_bands(Position tile) const {
    const Spread a = load_field(*band_at(step.guard.tiles, 0, tile.batch, tile.row));
    const Spread b = load_field(*band_at(step.guard.tiles, 1, tile.batch, tile.col));
    if (!is_in_range(a, b, step.guard.criterion)) return Need::out_of_range;
    Ruling ruling = Ruling::refused;
    POLYGEMM_ROLLED
    for (int spares = 0; spares < step.offers.count; ++spares) {
      ruling = ruling_on(a, b, step.offers.by_spares[spares].resolution, step.guard.criterion);
      if (ruling == Ruling::passed) return static_cast<Need>(spares);
    }
    return ruling == Ruling::doubted ? Need::native_better : Need::too_spread;
  }

  [[nodiscard]] POLYGEMM_HD Need by_scores(TileVerdict& stored) const {
    const TileVerdict verdict = load_field(stored);
    if (verdict.need == Need::out_of_range) return verdict.need;
    const double share = share_of(verdict);
    POLYGEMM_ROLLED
    for (int spares = 0; spares < lesser(step.offers.count, static_cast<int>(verdict.need));
         ++spares) {
      if (share < step.offers.by_spares[spares].least_share) continue;
      // An element's bits may depend only on its own row and column, and so not on this bound.
      if (!step.guard.guards_elements || verdict.need != Need::too_spread)
        return static_cast<Need>(spares);
      store_global(&stored.has_no_doubts, 0, true);
    }
    return verdict.need;
  }
};

struct ChooseModuli {
  ChooseModuliStep step;

  [[nodiscard]] static POLYGEMM_HD std::int64_t items() { return 1; }

  POLYGEMM_HD void run(std::int64_t /*index*/) const {
    RangeCheckResult result = load_field(*step.range_check);
    const Work work = load_field(step.totals->work);
    const std::uint64_t all = work_below(work, Need::nothing);
    const bool is_hopeless = result.is_hopeless != 0;
    int spares = -1;
    double least_seconds = fallback_seconds(all);
    std::uint64_t left = all;
    POLYGEMM_UNROLLED
    for (int trial = 0; trial <= RangeCheckResult::most_spare_moduli; ++trial) {
      const std::uint64_t taken = work_below(work, static_cast<Need>(trial + 1));
      if (trial >= step.offers.count || is_hopeless) continue;
      const double seconds = seconds_with(trial, taken, all - taken);
      const bool is_possible = taken == all || (step.may_mix && taken > 0);
      if (!step.guards_elements && (!is_possible || seconds > least_seconds)) continue;
      spares = trial;
      least_seconds = seconds;
      left = all - taken;
    }

    // Scores seldom pass a tile with the least count, and may pass none at all.
    constexpr double least_return = 1.5;
    const std::uint64_t in_range = work_below(work, Need::out_of_range);
    const double hoped = seconds_with(lesser(step.offers.count - 1, 1), in_range, all - in_range);
    const bool may_pay = (step.may_mix || in_range == all) && in_range > 0 &&
                         least_seconds > fma(least_return, step.prices.magnitudes, hoped);
    // The magnitudes are packed over any early residues.
    result.expects_spares |= result.wants_magnitudes;
    result.wants_magnitudes = step.may_score && may_pay ? 1 : 0;

    const int offer = spares < 0 ? step.offers.count - 1 : spares;
    result.spares = spares;
    result.moduli = step.offers.least_moduli + offer;
    result.resolution = step.offers.by_spares[offer].resolution;
    result.is_passed_over = spares < 0 ? 1 : 0;
    result.takes_least = spares == 0 ? 1 : 0;
    result.needs_no_packs = spares < 0 || (spares == 0 && result.expects_spares == 0) ? 1 : 0;
    result.refusals = spares >= 0 && left == 0 ? 0 : refusals_of(result.worst, step.criterion);
    const bool is_mixed = spares >= 0 && left > 0;
    result.is_uneven =
        !is_hopeless && (is_mixed || static_cast<double>(all) < step.whole_work) ? 1 : 0;
    POLYGEMM_UNROLLED
    for (int spare = 0; spare < RangeCheckResult::most_spare_moduli; ++spare)
      result.is_unused[spare] = spare < spares ? 0 : 1;
    store_global(step.range_check, 0, result);
  }

 private:
  using Work = decltype(VerdictTotals::work);

  static POLYGEMM_HD std::uint64_t work_below(const Work& work, Need limit) {
    std::uint64_t sum = 0;
    POLYGEMM_UNROLLED
    for (int need = 0; need < static_cast<int>(Need::nothing); ++need)
      sum += need < static_cast<int>(limit) ? work[need] : 0;
    return sum;
  }

  [[nodiscard]] POLYGEMM_HD double fallback_seconds(std::uint64_t work) const {
    const double share = step.may_mix ? static_cast<double>(work) / step.whole_work : 1;
    return fmax(share * step.prices.fallback, step.prices.fallback_wave);
  }

  [[nodiscard]] POLYGEMM_HD double seconds_with(int spares, std::uint64_t taken,
                                                std::uint64_t left) const {
    const double share =
        step.prices.kernel_skips ? static_cast<double>(taken) / step.whole_work : 1;
    const double each = fma(share, step.prices.product, step.prices.passes);
    return fma(static_cast<double>(step.offers.least_moduli + spares), each,
               left == 0 ? 0 : fallback_seconds(left));
  }
};

}  // namespace polygemm::core
