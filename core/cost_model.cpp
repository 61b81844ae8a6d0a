// One cost model ranks every route. A multiply takes as long as the slowest of its waves of tiles,
// its loads from cache and its memory traffic; each other step is a pass over memory.
#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/common/layout.hpp"
#include "core/route.hpp"

namespace polygemm::core {
namespace {

double pass_seconds(const Rates& rates, double bytes) {
  return rates.launch_seconds + bytes / rates.memory_bytes_per_second;
}

double packing_seconds(const Rates& rates, const OperandRequest& operand,
                       const OperandRoute& route) {
  const double source_bytes = bytes_of(operand.panel) + bytes_of(operand.scales);
  double seconds = 0;
  if (operand.original)
    seconds += pass_seconds(rates, bytes_of(operand.original->first) + source_bytes);
  if (route.block_scales.is_used())
    seconds += pass_seconds(rates, 2 * bytes_of(route.block_scales.matrix));
  if (!route.packed.is_used()) return seconds;
  if (route.row_scales.is_used() && !route.folding) seconds += pass_seconds(rates, source_bytes);
  // A product's top bits are its BF16 code, but FP16 needs a conversion.
  const double slowdown = route.folding && route.native.element == Element::f16 ? 1.1 : 1;
  return seconds + pass_seconds(rates, slowdown * (source_bytes + bytes_of(route.packed.matrix)));
}

ConstMatrix as_read(const OperandRequest& operand, const OperandRoute& route) {
  return route.packed.is_used() ? route.packed.matrix : operand.panel;
}

/// What the cache moves for each element that a tile loads. Lines that do not start on a sector
/// straddle two, and cost about double.
double cache_bytes_per_element(const OperandRequest& operand, const OperandRoute& route) {
  constexpr int sector_bytes = 32;
  const ConstMatrix read = as_read(operand, route);
  const bool on_sectors = common::has_aligned_rows(read, sector_bytes) ||
                          common::has_aligned_rows(transposed(read), sector_bytes);
  return (on_sectors ? 1 : 2) * traits(read.element).storage_bits / 8.0 *
         (is_in_parts(route.recoding) ? tf32_parts : 1);
}

Cost cost_on_arrays(const systolic::Chip& chip, const Request& request) {
  if (std::min({request.m(), request.n(), request.k(), request.batch}) == 0) return {};
  const systolic::Timing timing =
      systolic::predict(chip, {request.m(), request.n(), request.k(), request.batch, request.a.used,
                               request.b.used, request.output});
  const double with_work = timing.useful + timing.padding;
  const double outputs =
      static_cast<double>(request.m() * request.n()) * static_cast<double>(request.batch);
  const double bytes =
      bytes_of(request.a.panel) + bytes_of(request.b.panel) + outputs * size_bytes(request.output);
  return {timing.seconds, timing.useful / with_work, with_work / (with_work + timing.idle_arrays),
          2 * outputs * static_cast<double>(request.k()) / bytes, timing.memory > 0};
}

}  // namespace

double bytes_of(const ConstMatrix& matrix) {
  return static_cast<double>(matrix.rows * matrix.cols * matrix.batch) *
         traits(matrix.element).storage_bits / 8;
}

Cost predict_cost(const Request& request, const Route& route) {
  if (request.target.chip != nullptr) return cost_on_arrays(*request.target.chip, request);
  const KernelRow& kernel = *route.kernel;
  const Tile& tile = kernel.tile;
  const Rates& rates = request.target.rates;
  const auto m = static_cast<double>(route.swapped ? request.n() : request.m());
  const auto n = static_cast<double>(route.swapped ? request.m() : request.n());
  const auto k = static_cast<double>(request.k());
  const auto batch = static_cast<double>(request.batch);
  const auto parts = static_cast<double>(route.parts);

  const auto rows_per_tile = [&](bool of_a, int tile_rows) {
    return common::rows_within_reach(
        of_a ? as_read(request.a, route.a) : as_read(request.b, route.b), tile_rows,
        kernel.feed.tile_reach_bytes);
  };
  const double tiles = batch *
                       std::ceil(m / (rows_per_tile(!route.swapped, tile.m) * tile.cluster_m)) *
                       tile.cluster_m * std::ceil(n / rows_per_tile(route.swapped, tile.n));
  const double k_tiles = std::ceil(k / tile.k);
  const int slots = std::max(rates.processors / tile.cluster_m, 1) * tile.cluster_m;
  const double waves = std::ceil(tiles / slots);
  constexpr double reducing_slowdown = 2;
  const double epilogue_cycles =
      request.output == Element::f64
          ? kernel.cycles_per_f64_epilogue
          : kernel.cycles_per_epilogue * (request.output == Element::u8 ? reducing_slowdown : 1);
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
  const double bytes = bytes_of(as_read(request.a, route.a)) +
                       bytes_of(as_read(request.b, route.b)) + outputs * size_bytes(request.output);
  const double memory_seconds = bytes / rates.memory_bytes_per_second;

  // The faster of the two never hides entirely, which also ranks routes that memory limits.
  constexpr double exposed_share = 0.05;
  Cost cost;
  cost.seconds = parts * rates.launch_seconds + std::max(math_seconds, memory_seconds) +
                 exposed_share * std::min(math_seconds, memory_seconds) +
                 packing_seconds(rates, request.a, route.a) +
                 packing_seconds(rates, request.b, route.b);
  if (route.guard.is_used() && !kernel.takes_last_resort) cost.seconds += 2 * rates.launch_seconds;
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
