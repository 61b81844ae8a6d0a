// One cost model ranks every route: a multiply takes as long as its waves of tiles or its memory
// traffic, whichever is slower, and each other step is a pass over memory.
#include <algorithm>
#include <cmath>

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

  const double tiles =
      batch * std::ceil(m / (tile.m * tile.cluster_m)) * tile.cluster_m * std::ceil(n / tile.n);
  const double k_tiles = std::ceil(k / tile.k);
  const int slots = std::max(rates.processors / tile.cluster_m, 1) * tile.cluster_m;
  const double waves = std::ceil(tiles / slots);
  const double math_seconds =
      waves * (k_tiles * kernel.cycles_per_k_tile + parts * kernel.cycles_per_epilogue) /
      rates.cycles_per_second;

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
