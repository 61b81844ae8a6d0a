#include "core/routes/emulated/layout.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/base/layout.hpp"
#include "core/operands/scales.hpp"
#include "core/routes/emulated/scheme_cost.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/workspace_layout.hpp"
#include "core/steps/emulation/moduli.hpp"

namespace polygemm::core {
namespace {

std::int64_t rows_of(const Extents& extents, int side) {
  return side == 0 ? extents.rows : extents.cols;
}

/// The planes of each pack.
int planes_in(const Scheme& scheme) {
  return std::max(scheme.method.most_moduli * planes_of(scheme.form()), 1);
}

Matrix pack_layout(const Scheme& scheme, int side) {
  const Method& method = scheme.method;
  const Extents block = scheme.plane_of(scheme.block);
  const Element element = method.kind == Emulation::residues ? Element::i8
                          : method.is_emulated()             ? method.element
                          : side == 0                        ? scheme.product.a.native.element
                                                             : scheme.product.b.native.element;
  return aligned_layout(element, rows_of(block, side), packed_depth(scheme, block.depth),
                        block.batch * planes_in(scheme));
}

template <class Item>
Region reserve_array(Candidate& overall, std::int64_t count) {
  return reserve(overall, {nullptr, Element::u8, count, sizeof(Item), sizeof(Item), 1});
}

std::int64_t tiles_in(const Extents& extents, std::int64_t rows, std::int64_t cols) {
  return extents.batch * ceil_div(extents.rows, rows) * ceil_div(extents.cols, cols);
}

void reserve_verdicts(const Request& request, Scheme& scheme, Candidate& overall) {
  const Method& method = scheme.method;
  VerdictRegions& regions = scheme.verdicts = {};
  if (const auto& tile = method.fallback_tile)
    regions.fallback_spans =
        reserve_array<Span>(overall, tiles_in(scheme.whole, tile->rows, tile->cols));
  regions.totals = reserve_array<VerdictTotals>(overall, 1);
  for (int side = 0; side < 2; ++side) {
    const std::int64_t bands = ceil_div(rows_of(scheme.whole, side), method.tile_sides.at(side));
    regions.bands.at(side) =
        reserve_array<Spread>(overall, bands * side_of(request, side).values.batch);
  }
  regions.verdicts = reserve_array<TileVerdict>(
      overall, tiles_in(scheme.whole, method.tile_sides[0], method.tile_sides[1]));
}

/// Lays the product of magnitudes over the planes, which start at `overall`'s end. It is one block
/// if that fits below `end_bytes`. Returns where it ends.
std::size_t reserve_magnitudes(Scheme& scheme, Candidate overall, std::size_t end_bytes) {
  VerdictRegions& regions = scheme.verdicts;
  const std::size_t start_bytes = overall.workspace_bytes;
  for (const Extents& block : {scheme.whole, scheme.block}) {
    overall.workspace_bytes = start_bytes;
    regions.block = block;
    for (int side = 0; side < 2; ++side)
      regions.magnitudes.at(side) = reserve(
          overall, aligned_layout(Element::i8, rows_of(block, side), block.depth, block.batch));
    regions.sums =
        reserve(overall, aligned_layout(Element::i32, block.rows, block.cols, block.batch));
    if (overall.workspace_bytes <= end_bytes) break;
  }
  return overall.workspace_bytes;
}

/// Reserves the regions that all blocks share.
Candidate shared_regions(const Request& request, Scheme& scheme) {
  Candidate overall = scheme.product;
  overall.swapped = request.swaps_operands();
  if (overall.swapped) std::swap(overall.a, overall.b);
  overall.workspace_bytes = range_check_bytes;
  if (!scheme.method.is_emulated()) return overall;
  if (scheme.method.kind == Emulation::residues) reserve_verdicts(request, scheme, overall);
  for (const auto& [operand, side] :
       {std::tie(request.a, overall.a), std::tie(request.b, overall.b)}) {
    if (!is_complex(request) && (operand.original || operand.converts()))
      side.quantized = reserve_quantized(overall, operand);
  }
  for (int side = 0; side < 2; ++side) {
    const std::int64_t rows = rows_of(scheme.whole, side) * side_of(request, side).values.batch;
    scheme.statistics.at(side) = reserve_array<RowStatistics>(overall, rows);
    scheme.units.at(side) = reserve(overall, {nullptr, Element::f32, rows, 1, 1, 1});
  }
  return overall;
}

void choose_early_residues(const Request& request, Scheme& scheme) {
  const Method& method = scheme.method;
  const bool has_rows_in_planes = method.kind == Emulation::residues && !scheme.is_by_strassen &&
                                  is_complex(request) == method.is_by_2m;
  for (int side = 0; side < 2; ++side) {
    const OperandRequest& operand = side_of(request, side);
    scheme.takes_kept.at(side) =
        has_rows_in_planes && scheme.whole.batch == 1 &&
        is_complex(operand.used.element) == method.is_by_2m &&
        operand.kept_planes == std::int64_t{method.least_moduli} * method.width() &&
        operand.are_kept_normwise == request.accuracy.is_normwise;
    const bool has_plain_doubles =
        operand.stored == (method.is_by_2m ? c64 : f64) && !operand.converts() && !operand.original;
    const std::int64_t depth = scheme.whole.depth;
    scheme.packs_early.at(side) = has_rows_in_planes && !scheme.takes_kept.at(side) &&
                                  has_plain_doubles &&
                                  has_aligned_rows(operand.values, chunk_bytes) &&
                                  operand.values.batch == scheme.whole.batch && depth % 2 == 0 &&
                                  depth <= EarlyResidues::most_terms;
  }
}

/// Reserves all regions, and leaves the cost and the bound to the caller.
Candidate laid_out(const Request& request, Scheme& scheme, const Extents& block) {
  const Method& method = scheme.method;
  const KernelDescriptor& kernel = *scheme.product.kernel;
  scheme.block = block;
  choose_early_residues(request, scheme);
  scheme.shares_packs = request.needs_only_lower && method.kind == Emulation::residues &&
                        !is_complex(request) && !scheme.is_by_strassen &&
                        request.a.used == request.b.used && block.rows == scheme.whole.rows &&
                        block.cols == scheme.whole.cols;
  if (scheme.shares_packs) scheme.packs_early[1] = false;
  const Extents plane = scheme.plane_of(block);
  Candidate overall = shared_regions(request, scheme);
  if (scheme.reduces_in_kernel() && kernel.has(Extension::spans)) {
    const std::int64_t tiles =
        tiles_in(plane, std::int64_t{kernel.tile.m} * kernel.tile.cluster_m, kernel.tile.n);
    scheme.verdicts.spans = reserve_array<Span>(overall, tiles * planes_of(scheme.form()));
  }
  const Candidate before_planes = overall;
  for (int side = scheme.reads_first_in_place ? 1 : 0; side < 2; ++side)
    scheme.packs.at(side) = side == 1 && scheme.shares_packs
                                ? scheme.packs[0]
                                : reserve(overall, pack_layout(scheme, side));
  for (int side = 0; side < 2 && method.digits() > 1; ++side) {
    scheme.digits.at(side) =
        reserve(overall, aligned_layout(method.element, rows_of(plane, side), plane.depth,
                                        plane.batch * sums_matrices(scheme)));
  }
  const auto reserve_outputs = [&](Element element, std::int64_t count) {
    return count == 0 ? Region{}
                      : reserve(overall, aligned_layout(element, plane.rows, plane.cols,
                                                        plane.batch * count));
  };
  const bool by_residues = method.kind == Emulation::residues;
  scheme.sums =
      reserve_outputs(by_residues ? scheme.request.output : scheme.product.arithmetic.accumulator,
                      sums_matrices(scheme));
  scheme.residues = reserve_outputs(Element::u8, by_residues ? planes_in(scheme) : 0);
  if (method.may_score)
    overall.workspace_bytes =
        std::max(overall.workspace_bytes,
                 reserve_magnitudes(scheme, before_planes, overall.workspace_bytes));
  return overall;
}

/// The size of `count` parts that are nearly equal, in whole tiles if they are large. Strassen's
/// method wants whole tiles in each half.
std::int64_t part_of(std::int64_t extent, std::int64_t count, bool is_halved, std::int64_t least) {
  const std::int64_t pieces = is_halved ? 2 : 1;
  const std::int64_t size = ceil_div(extent, count * pieces);
  const std::int64_t multiple = size >= 1024 ? 256 : size >= 256 ? 128 : size >= 16 ? 16 : least;
  return std::min(extent, pieces * round_up(size, multiple));
}

/// The least count up to `most` for which `fits` holds. It must hold for every greater count too.
std::optional<std::int64_t> least_count(std::int64_t most, const auto& fits) {
  if (!fits(most)) return {};
  std::int64_t too_few = 0;
  while (most - too_few > 1) {
    const std::int64_t middle = (too_few + most) / 2;
    (fits(middle) ? most : too_few) = middle;
  }
  return most;
}

std::int64_t block_depth(const Scheme& scheme) {
  constexpr std::int64_t tile_depth = 128;
  const Method& method = scheme.method;
  const std::int64_t depth = scheme.whole.depth / method.width();
  if (method.kind != Emulation::residues || depth <= longest_residue_sum) return scheme.whole.depth;
  return method.width() *
         round_up(ceil_div(depth, ceil_div(depth, longest_residue_sum)), tile_depth);
}

/// The fastest blocks with the scheme's own form of residues.
std::unique_ptr<Scheme> best_blocks(const Request& request, const Scheme& scheme,
                                    std::size_t limit_bytes) {
  Scheme trial = scheme;
  const Extents& whole = scheme.whole;
  const std::int64_t depth = block_depth(scheme);
  const auto fits = [&](const Extents& block) {
    return laid_out(request, trial, block).workspace_bytes <= limit_bytes;
  };
  std::unique_ptr<Scheme> best;
  const auto consider = [&](const Extents& block) {
    trial.overall = laid_out(request, trial, block);
    trial.overall.cost = cost_of(request, trial);
    trial.overall.bound = scheme.overall.bound;
    if (!best || trial.overall.cost.seconds < best->overall.cost.seconds)
      best = std::make_unique<Scheme>(trial);
  };

  const auto in_batches = [&](std::int64_t count) {
    return Extents{ceil_div(whole.batch, count), whole.rows, whole.cols, depth};
  };
  if (const auto count = least_count(whole.batch, [&](auto n) { return fits(in_batches(n)); })) {
    consider(in_batches(*count));
    return best;
  }
  // The kernel's tiles divide its own columns, each of which may stand for two of D's.
  const std::int64_t cols = whole.cols / scheme.method.width();
  for (std::int64_t down = 0; down < whole.rows;) {
    down = std::min(down + std::max<std::int64_t>(down / 4, 1), whole.rows);
    const auto in_blocks = [&](std::int64_t across) {
      // The two parts of a complex number stay together.
      return Extents{1, part_of(whole.rows, down, scheme.is_by_strassen, 1),
                     scheme.method.width() * part_of(cols, across, scheme.is_by_strassen, 2),
                     depth};
    };
    const auto across = least_count(cols, [&](auto n) { return fits(in_blocks(n)); });
    if (across) consider(in_blocks(*across));
    if (across == 1) break;
  }
  return best;
}

/// Marks need a byte for each element, and its sums of quarters need all of K in one block.
bool may_take_strassen(const Scheme& scheme) {
  const Method& method = scheme.method;
  return method.kind == Emulation::residues && !method.is_by_2m && !method.guards_elements &&
         scheme.whole.depth <= longest_residue_sum;
}

}  // namespace

std::unique_ptr<Scheme> fitted_within(const Request& request, const Scheme& scheme,
                                      std::size_t limit_bytes) {
  // Below this the sums of quarters cost more than an eighth of the products on any device.
  constexpr std::int64_t least_strassen_side = 2048;
  const auto in_form = [&](bool is_by_strassen) {
    const auto formed = std::make_unique<Scheme>(scheme);
    formed->is_by_strassen = is_by_strassen;
    return best_blocks(request, *formed, limit_bytes);
  };
  const Extents& whole = scheme.whole;
  const bool is_large = std::min({whole.rows, whole.cols, whole.depth}) >= least_strassen_side;
  const bool is_free = request.splits == 0 && is_large;
  auto quartered =
      may_take_strassen(scheme) && (request.asks_for_strassen || is_free) ? in_form(true) : nullptr;
  if (quartered && request.asks_for_strassen) return quartered;
  auto plain = in_form(false);
  const bool gains =
      quartered && (!plain || quartered->overall.cost.seconds < plain->overall.cost.seconds);
  return std::move(gains ? quartered : plain);
}

std::unique_ptr<Scheme> within_usual_limit(const Request& request, const Scheme& scheme) {
  constexpr double least_bytes = 1 << 20;
  const double outputs =
      static_cast<double>(request.m() * request.n()) * static_cast<double>(request.batch);
  const double matrices =
      stored_bytes(request.a) + stored_bytes(request.b) + outputs * size_bytes(request.output);
  Scheme trial = scheme;
  // With very short rows or a quantised operand, the shared regions may take most of the limit.
  const auto shared = static_cast<double>(shared_regions(request, trial).workspace_bytes);
  // A fallback shares the workspace with the result of the range check.
  auto limit = static_cast<std::size_t>(std::max({2 * matrices, shared + matrices, least_bytes})) -
               range_check_bytes;
  for (;; limit *= 2) {
    if (auto fitted = fitted_within(request, scheme, limit)) return fitted;
  }
}

}  // namespace polygemm::core
