#include "core/routes/emulated/layout.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/operands/scales.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/workspace_layout.hpp"
#include "core/steps/emulation/moduli.hpp"

namespace polygemm::core {
namespace {

const OperandRequest& side_of(const Request& request, int side) {
  return (side == 0) != request.swaps_operands() ? request.a : request.b;
}

std::int64_t rows_of(const Extents& extents, int side) {
  return side == 0 ? extents.rows : extents.cols;
}

double stored_bytes(const OperandRequest& operand) {
  return operand.original ? bytes_of(operand.original->first)
                          : bytes_of(operand.values) + bytes_of(operand.scales);
}

/// How many matrices of partial sums the kernel leaves for each block.
std::int64_t sums_matrices(const Scheme& scheme) {
  const Method& method = scheme.method;
  if (method.kind == Emulation::residues)
    return scheme.reduces_in_kernel() ? 0 : method.least_planes();
  if (method.run_depth > 0) return 1 + ceil_div(scheme.whole.depth, method.run_depth);
  return scheme.is_direct ? 0 : 1;
}

Matrix pack_layout(const Scheme& scheme, int side) {
  const Method& method = scheme.method;
  const Extents block = method.plane_of(scheme.block);
  const Element element = method.is_emulated() ? method.element
                          : side == 0          ? scheme.product.a.native.element
                                               : scheme.product.b.native.element;
  return aligned_layout(element, rows_of(block, side), packed_depth(scheme, block.depth),
                        block.batch * std::max(method.most_planes(), 1));
}

/// Reserves the regions that all blocks share.
Candidate shared_regions(const Request& request, Scheme& scheme) {
  Candidate overall = scheme.product;
  overall.swapped = request.swaps_operands();
  if (overall.swapped) std::swap(overall.a, overall.b);
  overall.workspace_bytes = range_check_bytes;
  if (!scheme.method.is_emulated()) return overall;
  for (const auto& [operand, side] :
       {std::tie(request.a, overall.a), std::tie(request.b, overall.b)}) {
    if (!is_complex(request) && (operand.original || operand.converts()))
      side.quantized = reserve_quantized(overall, operand);
  }
  for (int side = 0; side < 2; ++side) {
    const std::int64_t rows = rows_of(scheme.whole, side) * side_of(request, side).values.batch;
    scheme.statistics.at(side) = reserve(
        overall, {nullptr, Element::u8, rows, sizeof(RowStatistics), sizeof(RowStatistics), 1});
    scheme.units.at(side) = reserve(overall, {nullptr, Element::f32, rows, 1, 1, 1});
  }
  return overall;
}

/// Reserves all regions, and leaves the cost and the bound to the caller.
Candidate laid_out(const Request& request, Scheme& scheme, const Extents& block) {
  scheme.block = block;
  Candidate overall = shared_regions(request, scheme);
  for (int side = scheme.reads_first_in_place ? 1 : 0; side < 2; ++side)
    scheme.packs.at(side) = reserve(overall, pack_layout(scheme, side));
  const Extents plane = scheme.method.plane_of(block);
  const auto reserve_outputs = [&](Element element, std::int64_t count) {
    return count == 0 ? Region{}
                      : reserve(overall, aligned_layout(element, plane.rows, plane.cols,
                                                        plane.batch * count));
  };
  scheme.sums = reserve_outputs(scheme.method.kind == Emulation::residues
                                    ? Element::i32
                                    : scheme.product.arithmetic.accumulator,
                                sums_matrices(scheme));
  scheme.residues = reserve_outputs(Element::u8, scheme.method.most_planes());
  return overall;
}

Cost cost_of(const Request& request, Scheme& scheme) {
  const Method& method = scheme.method;
  const Extents& whole = scheme.whole;
  const Extents& block = scheme.block;
  const Rates& rates = request.target.rates;
  const auto count = [](std::int64_t all, std::int64_t each) {
    return static_cast<double>(ceil_div(all, each));
  };
  const double down = count(whole.rows, block.rows);
  const double across = count(whole.cols, block.cols);
  const double deep = count(whole.depth, block.depth);
  const double batches = count(whole.batch, block.batch);
  const double blocks = batches * down * across;

  describe_product(scheme, block);
  Cost cost = predict_cost(scheme.request, scheme.product);
  const double runs = method.run_depth > 0 ? static_cast<double>(sums_matrices(scheme)) : 0;
  if (runs > 0) {
    describe_product(scheme, {block.batch, block.rows, block.cols, method.run_depth});
    cost.seconds =
        2 * cost.seconds + (runs - 1) * predict_cost(scheme.request, scheme.product).seconds;
  }
  cost.seconds *= blocks * deep;
  if (request.target.chip != nullptr) return cost;

  // Only the moduli in use move any bytes.
  const double used = method.most_moduli > 0 ? 1.0 * method.least_moduli / method.most_moduli : 1;
  const std::array packs{deep > 1 ? blocks * deep : batches * down,
                         deep > 1 ? blocks * deep : blocks - batches * (down - 1)};
  double bytes = 0;
  double launches = (method.most_moduli - method.least_moduli) * blocks * deep;
  for (int side = 0; side < 2; ++side) {
    if (!scheme.packs.at(side).is_used()) continue;
    const OperandRequest& operand = side_of(request, side);
    const double share =
        1 / (side == 0 ? down : across) / deep * (operand.values.batch > 1 ? 1 / batches : 1);
    bytes += packs.at(side) * rates.costs->emulation_pack_slowdown *
             (share * stored_bytes(operand) + used * bytes_of(scheme.packs.at(side).matrix));
    launches += packs.at(side);
  }
  if (!scheme.is_direct) {
    const double outputs =
        static_cast<double>(block.batch * block.rows) * static_cast<double>(block.cols);
    bytes += blocks * rates.costs->emulation_combine_slowdown *
             (deep * bytes_of(scheme.sums.matrix) + used * bytes_of(scheme.residues.matrix) +
              outputs * size_bytes(component_of(request.output)));
    launches += blocks;
  }
  if (method.is_emulated()) {
    bytes += rates.costs->emulation_row_statistics_slowdown *
             (stored_bytes(request.a) + stored_bytes(request.b));
    // The row statistics, the steps before and after them, and the idle launches of a fallback.
    launches += 6;
    const double rows =
        static_cast<double>(whole.batch) * static_cast<double>(whole.rows + whole.cols);
    cost.seconds +=
        rows * rates.costs->emulation_cycles_per_row / rates.processors / rates.cycles_per_second;
  }
  cost.seconds += launches * rates.costs->emulation_launch_slowdown * rates.launch_seconds +
                  bytes / rates.memory_bytes_per_second;
  return cost;
}

/// The size of `count` parts that are nearly equal, in whole tiles if they are large.
std::int64_t part_of(std::int64_t extent, std::int64_t count) {
  const std::int64_t size = ceil_div(extent, count);
  // The two parts of a complex number stay together.
  const std::int64_t multiple = size >= 1024 ? 256 : size >= 256 ? 128 : size >= 16 ? 16 : 2;
  return std::min(extent, round_up(size, multiple));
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
  const std::int64_t depth = method.plane_of(scheme.whole).depth;
  if (method.kind != Emulation::residues || depth <= longest_residue_sum) return scheme.whole.depth;
  return method.planes_each() *
         round_up(ceil_div(depth, ceil_div(depth, longest_residue_sum)), tile_depth);
}

}  // namespace

void describe_product(Scheme& scheme, const Extents& block) {
  Request& request = scheme.request;
  const Extents plane = scheme.method.plane_of(block);
  request.batch = plane.batch * std::max(scheme.method.least_planes(), 1);
  request.a.values = aligned_layout(request.a.used.element, plane.rows, plane.depth, request.batch);
  request.b.values = aligned_layout(request.b.used.element, plane.cols, plane.depth, request.batch);
}

std::unique_ptr<Scheme> fitted_within(const Request& request, const Scheme& scheme,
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
  const std::int64_t cols = scheme.method.plane_of(whole).cols;
  for (std::int64_t down = 1; down <= whole.rows; down += std::max<std::int64_t>(down / 4, 1)) {
    const auto in_blocks = [&](std::int64_t across) {
      return Extents{1, part_of(whole.rows, down),
                     scheme.method.planes_each() * part_of(cols, across), depth};
    };
    const auto across = least_count(cols, [&](auto n) { return fits(in_blocks(n)); });
    if (across) consider(in_blocks(*across));
    if (across == 1) break;
  }
  return best;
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
