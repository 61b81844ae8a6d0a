// One cost model ranks every route. A multiply takes as long as the slowest of its waves of tiles,
// its loads from cache and its memory traffic; each other step is a pass over memory.
#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/common/access.hpp"
#include "backends/common/layout.hpp"
#include "backends/common/tiling.hpp"
#include "core/route.hpp"

namespace polygemm::core {
namespace {

/// Seconds on the device, and the launches that the host makes for them.
struct Effort {
  double seconds = 0;
  int launches = 0;

  void add_pass(const Rates& rates, double bytes) {
    seconds += pass_seconds(rates, bytes);
    ++launches;
  }
};

void add_packing(const Rates& rates, const OperandRequest& operand, const OperandRoute& route,
                 Effort& effort) {
  const double source_bytes = bytes_of(operand.panel) + bytes_of(operand.scales);
  if (operand.original) effort.add_pass(rates, bytes_of(operand.original->first) + source_bytes);
  if (route.block_scales.is_used()) effort.add_pass(rates, 2 * bytes_of(route.block_scales.matrix));
  if (!route.packed.is_used()) return;
  if (route.row_scales.is_used() && !route.folding) effort.add_pass(rates, source_bytes);
  // A product's top bits are its BF16 code, but FP16 needs a conversion.
  const double slowdown = route.folding && route.native.element == Element::f16 ? 1.1 : 1;
  effort.add_pass(rates, slowdown * (source_bytes + bytes_of(route.packed.matrix)));
}

void add_combining(const Rates& rates, const Matrix& sums, double slices, Effort& effort) {
  constexpr double cycles_per_output = 0.6;
  constexpr double cycles_per_slice = 40;
  const double outputs = bytes_of(sums) / size_bytes(sums.element) / slices;
  effort.add_pass(rates, bytes_of(sums));
  effort.seconds += (outputs * cycles_per_output / rates.processors + slices * cycles_per_slice) /
                    rates.cycles_per_second;
}

/// How a kernel reads one side.
struct Reading {
  double rows;
  double rows_per_tile;
  double bytes;
  double cache_bytes_per_element;
  double slowdown = 1;
};

Reading reading_of(const OperandRequest& operand, const OperandRoute& route, const Feed& feed,
                   int tile_rows) {
  // A row that does not start on a line of the cache straddles two at each step, and may straddle
  // sectors too.
  constexpr int line_bytes = 128;
  constexpr int sector_bytes = 32;
  const ConstMatrix read = route.packed.is_used() ? route.packed.matrix : operand.panel;
  const auto starts_on = [&](int bytes) {
    return common::has_aligned_rows(read, bytes) ||
           common::has_aligned_rows(transposed(read), bytes);
  };
  return {static_cast<double>(read.rows),
          static_cast<double>(common::rows_within_reach(read, tile_rows, feed.tile_reach_bytes)),
          bytes_of(read),
          (starts_on(line_bytes)     ? 1
           : starts_on(sector_bytes) ? 1.5
                                     : 2) *
              traits(read.element).storage_bits / 8.0 *
              (is_in_parts(route.recoding) ? tf32_parts : 1),
          common::has_aligned_rows(read, common::chunk_bytes) ? 1 : feed.gathering_slowdown};
}

/// The same for a dense panel, whatever its real address and strides.
Reading dense_reading_of(const OperandRequest& operand, const OperandRoute& route, const Feed& feed,
                         int tile_rows) {
  ConstMatrix read = operand.panel;
  read.element = route.native.element;
  const int bits = traits(read.element).storage_bits;
  return {static_cast<double>(read.rows), static_cast<double>(tile_rows), bytes_of(read),
          bits / 8.0,
          read.cols * bits % (8 * common::chunk_bytes) == 0 ? 1 : feed.gathering_slowdown};
}

class Multiply {
 public:
  Multiply(const Request& request, const Route& route, decltype(&reading_of) reading)
      : request_(request),
        route_(route),
        kernel_(*route.kernel),
        tile_(kernel_.tile),
        rates_(request.target.rates),
        first_(reading(route.swapped ? request.b : request.a, route.swapped ? route.b : route.a,
                       kernel_.feed, tile_.m)),
        second_(reading(route.swapped ? request.a : request.b, route.swapped ? route.a : route.b,
                        kernel_.feed, tile_.n)) {}

  /// Of one slice, with the idle ones that fill up a cluster.
  [[nodiscard]] double tiles() const { return tiles(tile_.cluster_m); }

  [[nodiscard]] int slots() const {
    return std::max(rates_.processors / tile_.cluster_m, 1) * tile_.cluster_m;
  }

  /// In slices of `depth`, after the `effort` of its packs.
  [[nodiscard]] Cost cost(std::int64_t depth, Effort effort) const {
    const std::int64_t count = depth < request_.k() ? common::ceil_div(request_.k(), depth) : 1;
    const auto slices = static_cast<double>(count);
    const auto k = static_cast<double>(std::min(depth, request_.k()));
    const double launches = kernel_.takes_slices ? 1 : slices;
    const double launched_tiles = tiles() * slices / launches;
    const double k_tiles = std::ceil(k / tile_.k);
    const double waves = std::ceil(launched_tiles / slots());
    const Matrix sums = sums_layout(request_, route_, count);

    const double slowdown = (first_.slowdown + second_.slowdown) / 2;
    const double tile_cycles = k_tiles * kernel_.cycles_per_k_tile * slowdown +
                               epilogue_cycles(count > 1 ? sums.element : request_.output);
    const double rounds = std::ceil(waves / tile_.per_processor);
    const double waiting_cycles = rounds * k_tiles * kernel_.latency_cycles * std::sqrt(slowdown);
    // The clock rises on the power that idle processors leave.
    const double boost =
        kernel_.feed.decodes || waves == 0 ? 1 : 1.3 - 0.3 * launched_tiles / (waves * slots());
    const double wave_seconds =
        overlapped(waves * tile_cycles / boost, waiting_cycles) / rates_.cycles_per_second;
    const double bytes_per_k =
        std::min<double>(first_.rows, tile_.m) * first_.cache_bytes_per_element +
        std::min<double>(second_.rows, tile_.n) * second_.cache_bytes_per_element / tile_.cluster_m;
    // A processor can use only part of the bandwidth that idle ones leave.
    const double loading_tiles = (launched_tiles + waves * slots()) / 2;
    const double math_seconds =
        launches *
        std::max(wave_seconds, loading_tiles * k * bytes_per_k / rates_.cache_bytes_per_second);

    const double outputs = static_cast<double>(request_.batch) * first_.rows * second_.rows;
    const double bytes = first_.bytes + second_.bytes + outputs * size_bytes(request_.output);
    // Half of the sums leave the cache, and each round of slices interrupts the stream.
    const double memory_seconds =
        (count > 1 ? (bytes + bytes_of(sums) / 2) * (1 + 0.03 * (rounds - 1)) : bytes) /
        memory_rate(slices);
    effort.seconds += launches * rates_.launch_seconds + overlapped(math_seconds, memory_seconds);
    effort.launches += static_cast<int>(launches);
    if (count > 1) add_combining(rates_, sums, slices, effort);

    Cost cost{.seconds = overlapped(effort.seconds, host_seconds(effort.launches)),
              .limited_by_memory = memory_seconds > math_seconds};
    const double terms = outputs * static_cast<double>(request_.k());
    if (terms > 0) {
      cost.tile_efficiency = terms / (tiles() * slices * tile_.m * tile_.n * k_tiles * tile_.k);
      cost.wave_efficiency = launched_tiles / (waves * rates_.processors);
      cost.arithmetic_intensity = 2 * terms / bytes;
    }
    return cost;
  }

 private:
  [[nodiscard]] double tiles(int together) const {
    return static_cast<double>(request_.batch) * together *
           std::ceil(first_.rows / (first_.rows_per_tile * together)) *
           std::ceil(second_.rows / second_.rows_per_tile);
  }

  /// The faster of the two never hides entirely, which also ranks routes that the slower limits.
  static double overlapped(double first, double second) {
    constexpr double exposed_share = 0.05;
    return std::max(first, second) + exposed_share * std::min(first, second);
  }

  [[nodiscard]] double memory_rate(double slices) const {
    if (kernel_.feed.decodes || kernel_.first_element) return rates_.memory_bytes_per_second;
    // It takes half of the processors to keep memory busy.
    const double readers = tiles(1) * (kernel_.takes_slices ? slices : 1);
    const double share = std::clamp(readers / (0.5 * rates_.processors), 1e-3, 1.0);
    // Rows a large power of two apart, all read at one place along K, reach two thirds of it.
    constexpr std::int64_t crowding_bits = 8 << 14;
    const std::int64_t row_bits = request_.k() * traits(route_.a.native.element).storage_bits;
    const double crowding = row_bits % crowding_bits == 0 ? 1 + 0.5 / (slices * slices) : 1;
    return rates_.memory_bytes_per_second * share / crowding;
  }

  [[nodiscard]] double epilogue_cycles(Element output) const {
    constexpr double reducing_slowdown = 2;
    if (output == Element::f64) return kernel_.cycles_per_f64_epilogue;
    return kernel_.cycles_per_epilogue * (output == Element::u8 ? reducing_slowdown : 1);
  }

  /// A call of several launches also draws workspace, and is not remembered. A scheme counts its
  /// own.
  [[nodiscard]] double host_seconds(int launches) const {
    if (launches == 1 || kernel_.feed.decodes || request_.packing != Request::Packing::none)
      return 0;
    // A kernel that reads any strides needs no description of its operands.
    return rates_.launch_seconds * (2 * (launches + 1) - (kernel_.feed.any_strides ? 0.5 : 0));
  }

  const Request& request_;
  const Route& route_;
  const KernelRow& kernel_;
  const Tile& tile_;
  const Rates& rates_;
  Reading first_;
  Reading second_;
};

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

double pass_seconds(const Rates& rates, double bytes) {
  if (rates.memory_bytes_per_second == 0) return 0;
  return rates.launch_seconds + bytes / rates.memory_bytes_per_second;
}

Cost predict_cost(const Request& request, const Route& route) {
  if (request.target.chip != nullptr) return cost_on_arrays(*request.target.chip, request);
  const Rates& rates = request.target.rates;
  Effort effort;
  add_packing(rates, request.a, route.a, effort);
  add_packing(rates, request.b, route.b, effort);
  if (route.guard.is_used() && !route.kernel->takes_last_resort)
    effort.seconds += 2 * rates.launch_seconds;
  return Multiply(request, route, reading_of)
      .cost(route.slices > 1 ? route.slice_depth : request.k(), effort);
}

std::int64_t fastest_slice_depth(const Request& request, const Route& route, double most_bytes) {
  const Tile& tile = route.kernel->tile;
  std::int64_t best = request.k();
  if (!route.kernel->takes_slices || request.m() * request.n() == 0 || request.batch == 0)
    return best;
  const Multiply multiply(request, route, dense_reading_of);
  const double to_fill = multiply.slots() * tile.per_processor / multiply.tiles();
  // More slices take more workspace, and a prediction is no finer than this.
  constexpr double least_gain = 1.03;
  double least_seconds = multiply.cost(best, {}).seconds / least_gain;
  // So the sums never exceed three times those that the processors hold at once.
  for (const double waves : {0.125, 0.25, 0.5, 1.0, 2.0, 3.0}) {
    const auto slices = static_cast<std::int64_t>(waves * to_fill);
    if (slices < 2) continue;
    const std::int64_t depth = common::round_up(common::ceil_div(request.k(), slices), tile.k);
    if (depth >= request.k()) continue;
    const Matrix sums = sums_layout(request, route, common::ceil_div(request.k(), depth));
    const double seconds = multiply.cost(depth, {}).seconds;
    const auto bytes =
        static_cast<double>(sums.batch * sums.batch_stride * size_bytes(sums.element));
    if (seconds >= least_seconds || bytes > most_bytes) continue;
    least_seconds = seconds;
    best = depth;
  }
  return best;
}

}  // namespace polygemm::core
