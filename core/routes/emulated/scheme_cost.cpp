#include "core/routes/emulated/scheme_cost.hpp"

#include <algorithm>

#include "core/base/layout.hpp"
#include "core/operands/scales.hpp"
#include "core/select/cost_model.hpp"

namespace polygemm::core {
namespace {

bool is_packed_anew(const Scheme& scheme, int side) {
  return scheme.packs.at(side).is_used() && !scheme.takes_kept.at(side) &&
         (side == 0 || !scheme.shares_packs);
}

/// One thread block takes a row, or several that lie side by side, so a few long rows leave most of
/// a GPU idle.
double statistics_seconds(const Request& request, const Scheme& scheme) {
  constexpr std::int64_t rows_side_by_side = 16;
  const Rates& rates = request.target.rates;
  double bytes = 0;
  std::int64_t block_terms = 0;
  for (int side = 0; side < 2; ++side) {
    if (scheme.takes_kept.at(side)) continue;
    const OperandRequest& operand = side_of(request, side);
    bytes += stored_bytes(operand);
    block_terms =
        std::max(block_terms,
                 scheme.whole.depth * (runs_down_columns(operand.values) ? rows_side_by_side : 1));
  }
  return std::max(
      rates.costs->emulation_row_statistics_slowdown * bytes / rates.memory_bytes_per_second,
      rates.costs->emulation_cycles_per_term * static_cast<double>(block_terms) /
          rates.cycles_per_second);
}

}  // namespace

const OperandRequest& side_of(const Request& request, int side) {
  return (side == 0) != request.swaps_operands() ? request.a : request.b;
}

double stored_bytes(const OperandRequest& operand) {
  return operand.original ? bytes_of(operand.original->first)
                          : bytes_of(operand.values) + bytes_of(operand.scales);
}

std::int64_t sums_matrices(const Scheme& scheme) {
  const Method& method = scheme.method;
  if (method.kind == Emulation::residues)
    return scheme.reduces_in_kernel()
               ? 0
               : moduli_at_once(method) * planes_of(scheme.form()) * method.digits();
  if (method.run_depth > 0)
    return (method.has_all_in_runs() ? 0 : 1) + ceil_div(scheme.whole.depth, method.run_depth);
  return scheme.is_direct ? 0 : 1;
}

void describe_product(Scheme& scheme, const Extents& block) {
  Request& request = scheme.request;
  const Method& method = scheme.method;
  const Extents plane = scheme.plane_of(block);
  request.batch = plane.batch *
                  std::max(moduli_at_once(method) * planes_of(scheme.form()) * method.digits(), 1);
  request.a.values = aligned_layout(request.a.used.element, plane.rows, plane.depth, request.batch);
  request.b.values = aligned_layout(request.b.used.element, plane.cols, plane.depth, request.batch);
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
  if (method.has_all_in_runs()) {
    describe_product(scheme,
                     {block.batch, block.rows, block.cols, method.products() * method.run_depth});
    cost.seconds = runs * predict_cost(scheme.request, scheme.product).seconds;
  } else if (runs > 0) {
    describe_product(scheme, {block.batch, block.rows, block.cols, method.run_depth});
    cost.seconds =
        2 * cost.seconds + (runs - 1) * predict_cost(scheme.request, scheme.product).seconds;
  }
  const double turns = method.digits() > 1 ? method.least_moduli : 1;
  cost.seconds *= blocks * deep * turns;
  if (scheme.has_spans() && !scheme.is_by_strassen)
    cost.seconds *= computed_share(request, *scheme.product.kernel);
  scheme.kernel_seconds = cost.seconds;
  if (request.target.chip != nullptr) return cost;

  // Only the moduli in use move any bytes.
  const double used = method.most_moduli > 0 ? 1.0 * method.least_moduli / method.most_moduli : 1;
  const std::array packs{deep > 1 ? blocks * deep : batches * down,
                         deep > 1 ? blocks * deep : blocks - batches * (down - 1)};
  double bytes = 0;
  double launches = (method.most_moduli - method.least_moduli) * blocks * deep;
  for (int side = 0; side < 2; ++side) {
    if (!is_packed_anew(scheme, side)) continue;
    const OperandRequest& operand = side_of(request, side);
    const double share =
        1 / (side == 0 ? down : across) / deep * (operand.values.batch > 1 ? 1 / batches : 1);
    bytes += packs.at(side) * rates.costs->emulation_pack_slowdown *
             (share * stored_bytes(operand) + used * bytes_of(scheme.packs.at(side).matrix));
    if (scheme.packs_early.at(side)) bytes -= share * stored_bytes(operand);
    launches += packs.at(side);
  }
  for (const Region& digits : scheme.digits) {
    if (!digits.is_used()) continue;
    bytes += blocks * deep * turns * bytes_of(digits.matrix) * (1 + 1.0 / digit_products);
    launches += blocks * deep * turns * 1.5;
  }
  if (!scheme.is_direct) {
    const double outputs =
        static_cast<double>(block.batch * block.rows) * static_cast<double>(block.cols);
    bytes +=
        blocks * rates.costs->emulation_combine_slowdown *
        (method.is_by_2m ? rates.costs->emulation_2m_combine_slowdown : 1) *
        (deep * turns * bytes_of(scheme.sums.matrix) + used * bytes_of(scheme.residues.matrix) +
         outputs * size_bytes(component_of(request.output)));
    launches += blocks;
  }
  if (scheme.is_by_strassen) bytes *= rates.costs->emulation_strassen_slowdown;
  if (method.is_emulated()) {
    cost.seconds += statistics_seconds(request, scheme);
    // The row statistics, the steps before and after them, and the idle launches of a fallback.
    launches += method.kind == Emulation::residues ? 10 : 6;
    const double rows =
        static_cast<double>(whole.batch) * static_cast<double>(whole.rows + whole.cols);
    cost.seconds +=
        rows * rates.costs->emulation_cycles_per_row / rates.processors / rates.cycles_per_second;
  }
  cost.seconds += launches * rates.costs->emulation_launch_slowdown * rates.launch_seconds +
                  bytes / rates.memory_bytes_per_second;
  return cost;
}

}  // namespace polygemm::core
