// One cost model ranks every route. A multiply takes as long as the slowest of its waves of tiles,
// its loads from cache and its memory traffic; each other step is a pass over memory.
#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/common/layout.hpp"
#include "core/route.hpp"

namespace polygemm::core {
namespace {

double bytes_of(const ConstMatrix& matrix) {
  return static_cast<double>(matrix.rows * matrix.cols * matrix.batch) * size_bytes(matrix.element);
}

double pass_seconds(const Rates& rates, double bytes) {
  return rates.launch_seconds + bytes / rates.memory_bytes_per_second;
}

double packing_seconds(const Rates& rates, const OperandRequest& operand,
                       const OperandRoute& route) {
  if (!route.packs) return 0;
  const double source_bytes = bytes_of(operand.panel);
  const double finding_scales = route.scales.rows > 0 ? pass_seconds(rates, source_bytes) : 0;
  return finding_scales + pass_seconds(rates, source_bytes + bytes_of(route.packed));
}

/// What the cache moves for each element that a tile loads. Lines that do not start on a sector
/// straddle two, and cost about double.
double cache_bytes_per_element(const OperandRequest& operand, const OperandRoute& route) {
  constexpr int sector_bytes = 32;
  const ConstMatrix read = route.packs ? route.packed : operand.panel;
  const bool on_sectors = common::has_aligned_rows(read, sector_bytes) ||
                          common::has_aligned_rows(transposed(read), sector_bytes);
  return (on_sectors ? 1 : 2) * size_bytes(read.element) *
         (is_in_parts(route.recoding) ? tf32_parts : 1);
}

}  // namespace

Cost predict_cost(const Request& request, const Route& route) {
  const KernelRow& kernel = *route.kernel;
  const Tile& tile = kernel.tile;
  const Rates& rates = request.target.rates;
  const auto m = static_cast<double>(route.swapped ? request.n() : request.m());
  const auto n = static_cast<double>(route.swapped ? request.m() : request.n());
  const auto k = static_cast<double>(request.k());
  const auto batch = static_cast<double>(request.batch);
  const auto parts = static_cast<double>(route.parts);

  const auto rows_per_tile = [&](bool of_a, int tile_rows) {
    const OperandRoute& side = of_a ? route.a : route.b;
    const ConstMatrix& panel = of_a ? request.a.panel : request.b.panel;
    return common::rows_within_reach(side.packs ? side.packed : panel, tile_rows,
                                     kernel.feed.tile_reach_bytes);
  };
  const double tiles = batch *
                       std::ceil(m / (rows_per_tile(!route.swapped, tile.m) * tile.cluster_m)) *
                       tile.cluster_m * std::ceil(n / rows_per_tile(route.swapped, tile.n));
  const double k_tiles = std::ceil(k / tile.k);
  const int slots = std::max(rates.processors / tile.cluster_m, 1) * tile.cluster_m;
  const double waves = std::ceil(tiles / slots);
  const double epilogue_cycles =
      request.output == Element::f64 ? kernel.cycles_per_f64_epilogue : kernel.cycles_per_epilogue;
  const double wave_seconds = waves *
                              (k_tiles * kernel.cycles_per_k_tile + parts * epilogue_cycles) /
                              rates.cycles_per_second;

  double first_bytes = cache_bytes_per_element(request.a, route.a);
  double second_bytes = cache_bytes_per_element(request.b, route.b);
  if (route.swapped) std::swap(first_bytes, second_bytes);
  const double bytes_per_k = std::min<double>(m, tile.m) * first_bytes +
                             std::min<double>(n, tile.n) * second_bytes / tile.cluster_m;
  // A processor can use only part of the bandwidth that idle ones leave.
  const double loading_tiles = (tiles + waves * slots) / 2;
  const double math_seconds =
      std::max(wave_seconds, loading_tiles * k * bytes_per_k / rates.cache_bytes_per_second);

  const double outputs = batch * m * n;
  const double bytes = bytes_of(route.a.packs ? route.a.packed : request.a.panel) +
                       bytes_of(route.b.packs ? route.b.packed : request.b.panel) +
                       outputs * size_bytes(request.output);
  const double memory_seconds = bytes / rates.memory_bytes_per_second;

  // The faster of the two never hides entirely, which also ranks routes that memory limits.
  constexpr double exposed_share = 0.05;
  Cost cost;
  cost.seconds = parts * rates.launch_seconds + std::max(math_seconds, memory_seconds) +
                 exposed_share * std::min(math_seconds, memory_seconds) +
                 packing_seconds(rates, request.a, route.a) +
                 packing_seconds(rates, request.b, route.b);
  if (route.parts > 1) {
    cost.seconds += pass_seconds(rates, 2 * parts * outputs * size_bytes(Element::i32));
  }
  cost.limited_by_memory = memory_seconds > math_seconds;
  if (outputs * k > 0) {
    cost.tile_efficiency = outputs * k / (tiles * tile.m * tile.n * k_tiles * tile.k);
    cost.wave_efficiency = tiles / (waves * rates.processors);
    cost.arithmetic_intensity = 2 * outputs * k / bytes;
  }
  return cost;
}

}  // namespace polygemm::core
