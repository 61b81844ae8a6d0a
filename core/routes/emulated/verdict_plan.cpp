#include "core/routes/emulated/verdict_plan.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/select/workspace_layout.hpp"
#include "core/steps/emulation/moduli.hpp"

namespace polygemm::core {
namespace {

/// The fallback's tile in the kernel's rows and real columns, if it has one and its spans fit.
std::optional<SpanTile> tile_of(const Request& request, const Extents& whole,
                                const KernelRoute& fallback) {
  std::optional<SpanTile> tile = fallback.span_tile();
  if (!tile) return {};
  if (request.swaps_operands()) std::swap(tile->rows, tile->cols);
  if (is_complex(request)) tile->cols *= 2;
  // Kernels index the spans, and the rows and columns that they cover, in 32 bits.
  constexpr std::int64_t most = std::int64_t{1} << 30;
  const std::int64_t count =
      whole.batch * ceil_div(whole.rows, tile->rows) * ceil_div(whole.cols, tile->cols);
  if (std::max({count, whole.rows, whole.cols}) > most) return {};
  const std::size_t bytes =
      range_check_bytes + aligned_bytes(count * sizeof(Span)) + fallback.summary().workspace_bytes;
  return bytes <= request.workspace_limit_bytes ? tile : std::nullopt;
}

/// Whole tiles of the fallback, and a square if that is not much larger.
std::array<std::int64_t, 2> sides_over(const SpanTile& tile) {
  const std::int64_t pairs = std::lcm(tile.cols, 2);
  const std::int64_t both = std::lcm<std::int64_t>(tile.rows, pairs);
  const bool is_square = both <= 2 * least_tile_side;
  return {round_up(least_tile_side, is_square ? both : tile.rows),
          round_up(least_tile_side, is_square ? both : pairs)};
}

}  // namespace

void plan_verdicts(const Request& request, const Scheme& usual, const KernelRoute* fallback,
                   Method& method) {
  const Extents& whole = usual.whole;
  const double seconds = usual.overall.cost.seconds;
  const bool depends_on_data = std::isfinite(method.criterion.most_loss);
  method.may_score = depends_on_data && method.digits() == 1 &&
                     whole.depth <= longest_residue_sum &&
                     (!method.guards_elements || method.criterion.native_roundoff > 0);
  Prices& prices = method.prices;
  prices.product = usual.kernel_seconds / method.least_moduli;
  prices.passes = seconds / method.least_moduli - prices.product;
  prices.kernel_skips = usual.has_spans();
  // The magnitudes are embedded, and their packs read the operands as all moduli together do.
  prices.magnitudes = method.width() * prices.product + 4 * prices.passes;
  if (fallback == nullptr) {
    // Each doubted element would first sum an eighth of its |A||B| in the chains' slow loop.
    prices.fallback = 2 * seconds;
    return;
  }
  if (!method.criterion.tries_three_parts)
    method.fallback_tile = tile_of(request, whole, *fallback);
  if (method.fallback_tile) method.tile_sides = sides_over(*method.fallback_tile);
  if (request.emulation != Emulation::automatic) {
    // The caller wants residues wherever they are right, with as few moduli as will do. No
    // prediction enters, so neither the kernel nor the layout changes the count.
    prices = {.product = 1,
              .passes = 0,
              .magnitudes = 1,
              .fallback = 1e9,
              .fallback_wave = 1e3,
              .kernel_skips = false};
    return;
  }
  // With more workspace than usual, the planner may have taken residues that lose here.
  constexpr double least_gain = 1.05;
  prices.fallback = std::max(fallback->summary().seconds, least_gain * seconds);
  const auto tiles = static_cast<double>(whole.batch * ceil_div(whole.rows, method.tile_sides[0]) *
                                         ceil_div(whole.cols, method.tile_sides[1]));
  prices.fallback_wave = prices.fallback * std::min(1.0, request.target.rates.processors / tiles);
  // With more moduli than these, too little would be gained to pay for their workspace.
  const double affordable = method.least_moduli * prices.fallback / seconds / least_gain;
  method.most_moduli =
      static_cast<int>(std::clamp<double>(affordable, method.least_moduli, method.most_moduli));
  method.screens = depends_on_data && !method.criterion.tries_three_parts;
}

}  // namespace polygemm::core
