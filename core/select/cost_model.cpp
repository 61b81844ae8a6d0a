#include "core/select/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/base/layout.hpp"
#include "core/base/tiling.hpp"
#include "core/select/stream_schedules.hpp"
#include "core/steps/balanced_tiles.hpp"
#include "core/steps/portable/access.hpp"
#include "core/steps/portable/split_k.hpp"
#include "core/steps/sparse_steps.hpp"
#include "core/steps/staged_tile.hpp"
#include "core/steps/stream_k.hpp"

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

/// The passes that bring one operand into the form that the kernel reads.
void add_packing(const Rates& rates, const OperandRequest& operand, const OperandFeed& side,
                 Effort& effort) {
  const double source_bytes = moved_bytes_of(operand.values) + bytes_of(operand.scales);
  if (operand.original) effort.add_pass(rates, bytes_of(operand.original->first) + source_bytes);
  if (hides_non_finite(operand))
    effort.add_pass(rates, operand.original ? bytes_of(operand.original->first) : source_bytes);
  // The range check makes the copy of shifted scales.
  if (side.block_scales.is_used() && !side.shifts_rows)
    effort.add_pass(rates, 2 * bytes_of(side.block_scales.matrix));
  if (side.positions.is_used()) effort.add_pass(rates, 2 * bytes_of(side.positions.matrix));
  if (!side.packed.is_used()) return;
  if (side.row_scales.is_used() && !side.shifts_rows) effort.add_pass(rates, source_bytes);
  const Costs& costs = *rates.costs;
  const double slowdown =
      side.folding && side.native.element == Element::f16 ? costs.pack_f16_folding_slowdown : 1;
  effort.add_pass(rates, slowdown * (source_bytes + bytes_of(side.packed.matrix)));
  effort.seconds += static_cast<double>(operand.values.rows * operand.values.batch) *
                    costs.pack_cycles_per_row / rates.processors / rates.cycles_per_second;
}

/// How a kernel reads one operand.
struct Reading {
  double rows;
  double rows_per_tile;
  double bytes;
  double bytes_per_element;
  double straddling;     ///< The slowdown of its loads, where rows do not start on cache lines.
  double step_slowdown;  ///< The slowdown of the main loop, where it must gather the elements.
  bool is_k_major = true;
};

/// A 2:4 operand has half of its values, and their positions.
Reading with_positions(const OperandRequest& operand, Reading reading) {
  if (!operand.positions) return reading;
  reading.bytes += bytes_of(*operand.positions);
  reading.bytes_per_element = reading.bytes_per_element / 2 + 1.0 / positions_span;
  return reading;
}

/// A row that does not start on a line of the cache straddles two at each step, and may straddle
/// sectors too.
template <class StartsOn>
double straddling_of(const Costs& costs, const StartsOn& starts_on) {
  constexpr int line_bytes = 128;
  if (starts_on(line_bytes)) return 1;
  return starts_on(sector_bytes) ? costs.load_off_line_slowdown : costs.load_off_sector_slowdown;
}

Reading reading_of(const Costs& costs, const OperandRequest& operand, const OperandFeed& side,
                   const Feed& feed, int tile_rows) {
  const ConstMatrix read = side.packed.is_used() ? side.packed.matrix : operand.values;
  // Only the strides count here. If the address did, a copy of the same matrix could get another
  // kernel, and with it other bits.
  ConstMatrix anywhere = read;
  anywhere.data = nullptr;
  return {static_cast<double>(read.rows),
          static_cast<double>(rows_within_reach(read, tile_rows, feed.tile_reach_bytes)),
          feed.any_strides ? moved_bytes_of(read) : bytes_of(read),
          size_bits(read.element) / 8.0 * (is_in_parts(side.recoding) ? tf32_parts : 1),
          straddling_of(costs,
                        [&](int bytes) {
                          return has_aligned_rows(anywhere, bytes) ||
                                 has_aligned_rows(transposed(anywhere), bytes);
                        }),
          has_aligned_rows(read, chunk_bytes) ? 1 : feed.gathering_slowdown,
          is_k_major(read)};
}

/// Like `reading_of`, as if the operand were dense, whatever its real address and strides.
Reading dense_reading_of(const Costs& costs, const OperandRequest& operand, const OperandFeed& side,
                         const Feed& feed, int tile_rows) {
  ConstMatrix read = operand.values;
  read.element = side.native.element;
  const int bits = size_bits(read.element);
  const auto starts_on = [&](int bytes) { return read.cols * bits % (8L * bytes) == 0; };
  const bool is_in_chunks = starts_on(chunk_bytes);
  return {static_cast<double>(read.rows),
          static_cast<double>(tile_rows),
          bytes_of(read),
          bits / 8.0,
          is_in_chunks || feed.any_strides ? straddling_of(costs, starts_on) : 1,
          is_in_chunks ? 1 : feed.gathering_slowdown};
}

/// The time of one kernel on one product, for any number of splits of K.
class Multiply {
 public:
  Multiply(const Request& request, const Candidate& candidate, decltype(&reading_of) reading)
      : request_(request),
        candidate_(candidate),
        kernel_(*candidate.kernel),
        tile_(kernel_.tile),
        overheads_(kernel_.overheads),
        rates_(request.target.rates),
        costs_(*rates_.costs),
        first_(side_of(reading, !candidate.swapped, tile_.m)),
        second_(side_of(reading, candidate.swapped, tile_.n)) {}

  /// The tiles of one split of K, with the idle ones that fill up a cluster.
  [[nodiscard]] double tiles() const {
    const double all =
        (row_tiles() - lone_rows()) * col_tiles() + lone_rows() * 2 * std::ceil(col_tiles() / 2);
    return static_cast<double>(request_.batch) * std::ceil(all * computed_share(request_, kernel_));
  }

  /// The processors that whole clusters can use, and so the tiles of a full wave.
  [[nodiscard]] int slots() const {
    return std::max(rates_.processors / tile_.cluster_m, 1) * tile_.cluster_m;
  }

  /// With K in splits of `depth`, after the `effort` of its packs.
  [[nodiscard]] Cost cost(std::int64_t depth, Effort effort, const StreamK& stream_k = {}) const {
    const std::int64_t count = depth < request_.k() ? ceil_div(request_.k(), depth) : 1;
    const auto splits = static_cast<double>(count);
    const auto k = static_cast<double>(std::min(depth, request_.k()));
    const double launches = kernel_.has(Extension::split_k) ? 1 : splits;
    const double launched_tiles = tiles() * splits / launches;
    const double k_tiles = kernel_.is(KernelKind::shallow) ? k / tile_.k : std::ceil(k / tile_.k);
    const auto [waves, rounds] = waves_of(launched_tiles, k_tiles, stream_k);
    const Matrix sums = sums_layout(request_, candidate_, count);

    const double cache_seconds = loading_seconds(launched_tiles, waves, k);
    const double math_seconds =
        launches * overlapped(wave_seconds(launched_tiles, {waves, rounds}, k_tiles,
                                           count > 1 ? sums.element : request_.output,
                                           count == 1 && has_unaligned_output()),
                              cache_seconds);

    const double outputs = static_cast<double>(request_.batch) * first_.rows * second_.rows;
    const double bytes = first_.bytes + second_.bytes + outputs * size_bytes(request_.output);
    double moved_bytes = bytes + missed_bytes(k_tiles);
    if (request_.output_is_scattered && !kernel_.is(KernelKind::decoding))
      moved_bytes += outputs * (sector_bytes - size_bytes(request_.output));
    if (count > 1) {
      moved_bytes += bytes_of(sums) * costs_.split_k_spilled_share;
      moved_bytes *= 1 + costs_.split_k_penalty_per_round * (rounds - 1);
    }
    // If all tiles are shared, no loads overlap the adding of their parts.
    const bool shares_all = are_all_shared(launched_tiles, stream_k);
    const Overheads joining = joining_overheads(overheads_, stream_k, shares_all);
    const double joining_cycles =
        shares_all ? joining.part_store_cycles + (stream_k.parts - 1) * joining.part_load_cycles
                   : 0;
    const double memory_seconds = moved_bytes / memory_rate(shares_all ? stream_k.parts : splits) +
                                  joining_cycles / rates_.cycles_per_second;
    const int packs = effort.launches;
    effort.seconds +=
        launches * (rates_.launch_seconds + overheads_.start_cycles / rates_.cycles_per_second) +
        (narrows_its_tiles() ? weight_only_seconds(count, k_tiles, memory_seconds, cache_seconds)
                             : overlapped(math_seconds, memory_seconds));
    effort.launches += static_cast<int>(launches);
    if (count > 1) {
      effort.seconds += reduction_seconds(rates_, sums.element, outputs, splits);
      ++effort.launches;
    }

    // An emulated product counts the host's time itself.
    const bool has_launches =
        !kernel_.is(KernelKind::decoding) && request_.packing == Request::Packing::none;
    Cost cost{.seconds = with_host_time(rates_, effort.seconds, has_launches ? effort.launches : 0,
                                        has_launches ? packs : 0,
                                        has_launches && (count > 1 || stream_k.tiles > 0)),
              .limited_by_memory = memory_seconds > math_seconds};
    const double terms = outputs * static_cast<double>(request_.k());
    if (terms > 0) {
      cost.tile_efficiency = terms / (tiles() * splits * tile_.m * tile_.n * k_tiles * tile_.k);
      cost.wave_efficiency = launched_tiles / (waves * rates_.processors);
      cost.arithmetic_intensity = 2 * terms / bytes;
    }
    return cost;
  }

 private:
  struct Waves {
    double count;
    double rounds;  ///< A round is as many waves as a processor holds blocks at once.
  };

  [[nodiscard]] Reading side_of(decltype(&reading_of) reading, bool is_a, int tile_rows) const {
    const OperandRequest& operand = is_a ? request_.a : request_.b;
    return with_positions(operand, reading(costs_, operand, is_a ? candidate_.a : candidate_.b,
                                           kernel_.feed, tile_rows));
  }

  [[nodiscard]] double row_tiles() const { return std::ceil(first_.rows / first_.rows_per_tile); }
  [[nodiscard]] double col_tiles() const { return std::ceil(second_.rows / second_.rows_per_tile); }

  /// The rows of tiles that share their loads with no other; see core/steps/cluster_grid.hpp.
  [[nodiscard]] double lone_rows() const { return std::fmod(row_tiles(), tile_.cluster_m); }
  /// How often each column of tiles loads the second operand.
  [[nodiscard]] double second_loads() const { return std::ceil(row_tiles() / tile_.cluster_m); }

  [[nodiscard]] bool are_all_shared(double tiles, const StreamK& stream_k) const {
    return stream_k.tiles * tile_.cluster_m == static_cast<int>(tiles);
  }

  /// With stream-K the last round takes only a fraction of the others' time.
  [[nodiscard]] Waves waves_of(double tiles, double k_tiles, const StreamK& stream_k) const {
    const double waves = std::ceil((tiles - stream_k.tiles * tile_.cluster_m) / slots());
    const double rounds = std::ceil(waves / tile_.per_processor);
    if (stream_k.tiles == 0) return {waves, rounds};
    const int on_a_processor = std::min(
        ceil_div(stream_k.parts * stream_k.tiles * tile_.cluster_m, slots()), tile_.per_processor);
    const double step_cycles = kernel_.cycles_per_k_tile * on_a_processor;
    const double edge_cycles = overheads_.tile_latency_cycles + epilogue_cycles(request_.output);
    const Overheads joining =
        joining_overheads(overheads_, stream_k, are_all_shared(tiles, stream_k));
    const double fraction =
        (shared_tile_cycles(stream_k, joining, k_tiles, step_cycles) + edge_cycles) /
        (k_tiles * step_cycles + edge_cycles);
    return {waves + fraction * on_a_processor, rounds + fraction};
  }

  /// Whether the epilogue must write single elements. D is taken to be dense, so that its real
  /// strides do not decide the kernel.
  [[nodiscard]] bool has_unaligned_output() const {
    if (kernel_.is(KernelKind::sparse) && candidate_.swapped != request_.output_runs_down_columns)
      return true;
    return !kernel_.is(KernelKind::decoding) &&
           std::fmod(second_.rows * size_bytes(request_.output), chunk_bytes) != 0;
  }

  /// The cycles of a step at the device's peak. A kernel's own are those of its architecture's
  /// fastest device, so this bounds them on the others.
  [[nodiscard]] double cycles_at_peak() const {
    const double peak = request_.target.peak_of(multiplied_format(candidate_));
    if (peak == 0 || kernel_.is(KernelKind::in_parts)) return 0;
    return 2.0 * tile_.m * tile_.n * tile_.k * rates_.processors * rates_.cycles_per_second / peak;
  }

  /// The other weight-only kernels have fixed tiles, and are predicted as dense ones are.
  [[nodiscard]] bool narrows_its_tiles() const { return kernel_.has(Extension::balanced_tiles); }

  /// Such a kernel narrows its tiles to fill the device, and its teams of warps take whole steps in
  /// turn. Little overlaps the start and the end of a tile. Each row of tiles loads all the weights
  /// again, so with many rows the cache sets the pace.
  [[nodiscard]] double weight_only_seconds(std::int64_t splits, double k_tiles,
                                           double memory_seconds, double cache_seconds) const {
    if (std::min({request_.m(), request_.n(), request_.batch}) == 0) return 0;
    const std::int64_t down = request_.batch * splits * static_cast<std::int64_t>(row_tiles());
    const auto all_cols = static_cast<std::int64_t>(second_.rows);
    const int cols = balanced_cols(all_cols, tile_.n, down, rates_.processors);
    const auto waves =
        static_cast<double>(ceil_div(down * ceil_div(all_cols, cols), rates_.processors));
    const double width = static_cast<double>(round_up(cols, 32)) / tile_.n;
    const double teams = kernel_.sequence.splits;
    const double step_cycles = std::max(kernel_.cycles_per_k_tile, cycles_at_peak()) *
                               std::lerp(width, 1.0, costs_.skinny_fixed_share);
    const double loop_cycles = waves * std::ceil(k_tiles / teams) * teams * step_cycles;
    const double edge_cycles =
        overheads_.tile_latency_cycles +
        kernel_.cycles_per_epilogue * width * std::min(first_.rows / tile_.m, 1.0);
    return std::ceil(waves / tile_.per_processor) * edge_cycles / rates_.cycles_per_second +
           std::max(overlapped(loop_cycles / rates_.cycles_per_second, memory_seconds),
                    row_tiles() > 1 ? cache_seconds : 0);
  }

  /// The main loops and epilogues of all waves. A block is either busy or waits for its loads, and
  /// other blocks on its processor can fill those waits.
  [[nodiscard]] double wave_seconds(double tiles, Waves all, double k_tiles, Element output,
                                    bool is_unaligned) const {
    const auto [waves, rounds] = all;
    const double steps = k_tiles * (first_.step_slowdown + second_.step_slowdown) / 2;
    const double step_cycles = std::max(kernel_.cycles_per_k_tile, cycles_at_peak()) *
                               (2 * first_.rows <= tile_.m ? overheads_.share_at_half_height : 1);
    const double end_cycles =
        epilogue_cycles(output) *
            std::lerp(costs_.epilogue_empty_rows_share, 1.0, std::min(first_.rows / tile_.m, 1.0)) +
        (is_unaligned
             ? overheads_.cycles_per_unaligned_output * std::min<double>(first_.rows, tile_.m) *
                   std::min<double>(second_.rows, tile_.n)
             : 0);
    // The clock rises on the power that idle processors leave.
    const double boost = kernel_.is(KernelKind::decoding) || waves == 0
                             ? 1
                             : std::lerp(rates_.idle_boost, 1.0, tiles / (waves * slots()));
    const double busy_cycles = waves * (steps * step_cycles + end_cycles) / boost;
    if (overheads_.step_latency_cycles == 0) {
      // A persistent kernel waits only between its tiles.
      return (busy_cycles + std::max(waves - 1, 0.0) * overheads_.tile_latency_cycles) /
             rates_.cycles_per_second;
    }
    if (tile_.per_processor == 1) {
      return waves *
             (steps * std::max(overheads_.step_latency_cycles, step_cycles / boost) +
              overheads_.tile_latency_cycles + end_cycles) /
             rates_.cycles_per_second;
    }
    // A block that shares a processor also leaves gaps between its own matrix instructions.
    const double waiting_cycles =
        rounds * (steps * std::max(overheads_.step_latency_cycles,
                                   costs_.block_least_wait_share * step_cycles) +
                  overheads_.tile_latency_cycles + end_cycles);
    return std::hypot(busy_cycles, waiting_cycles) / rates_.cycles_per_second;
  }

  /// The time that the last-level cache needs to feed all tiles. A cluster shares its loads of the
  /// second operand.
  [[nodiscard]] double loading_seconds(double tiles, double waves, double k) const {
    const auto bytes_of_side = [&](const Reading& side, double tile_rows) {
      const double cut_terms = request_.k() % tile_.k == 0
                                   ? 0
                                   : overheads_.cut_step_cost * tile_.k *
                                         (side.is_k_major ? 1 : costs_.load_mn_major_partial_share);
      // A kernel that takes any strides turns such an operand element by element.
      const double slowdown =
          side.straddling *
          (kernel_.feed.any_strides && !side.is_k_major ? costs_.load_mn_major_slowdown : 1);
      const double terms =
          std::max(k * slowdown, (std::ceil(k / tile_.k) - 1) * tile_.k * slowdown + cut_terms);
      if (overheads_.cut_step_cost > 0 && !side.is_k_major && side.rows < box_rows)
        return box_rows * costs_.load_padded_box_slowdown * terms * side.bytes_per_element;
      return (overheads_.loads_padding ? tile_rows : std::min(side.rows, tile_rows)) * terms *
             side.bytes_per_element;
    };
    // A processor can use only part of the bandwidth that idle ones leave.
    const double loading_tiles = tiles + costs_.load_stranded_share * (waves * slots() - tiles);
    return loading_tiles *
           (bytes_of_side(first_, tile_.m) +
            bytes_of_side(second_, tile_.n) * second_loads() / std::max(row_tiles(), 1.0)) *
           overheads_.load_cost / rates_.cache_bytes_per_second;
  }

  /// What comes from memory again because several blocks load it at once. Beyond a few readers of
  /// a line, the others find it in the cache.
  [[nodiscard]] double missed_bytes(double k_tiles) const {
    const double loaded_rows = first_.rows * col_tiles() + second_.rows * second_loads();
    const double repeats = std::clamp(loaded_rows / std::max(first_.rows + second_.rows, 1.0) - 1,
                                      0.0, costs_.memory_most_repeats);
    // Blocks on an edge load less and run ahead, until the cache cannot hold what lies between.
    const auto unevenness = [](const Reading& side) {
      const double tiles = side.rows / side.rows_per_tile;
      return tiles > 1 ? std::ceil(tiles) - tiles : 0;
    };
    const double drift =
        k_tiles * std::max(unevenness(first_), unevenness(second_)) / costs_.memory_drift_steps;
    // A lone row of tiles reads all of its second operand before the other rows start.
    const double reread =
        row_tiles() > 1
            ? lone_rows() * std::min(second_.bytes / static_cast<double>(request_.batch) /
                                         costs_.memory_kept_bytes,
                                     1.0)
            : 0;
    return reread * second_.bytes +
           (first_.bytes + second_.bytes) * repeats *
               std::min(overheads_.missed_share * (1 + drift * drift), 1.0);
  }

  /// The bandwidth that the kernel reaches, in bytes per second.
  [[nodiscard]] double memory_rate(double splits) const {
    if (kernel_.is(KernelKind::decoding) || narrows_its_tiles())
      return rates_.memory_bytes_per_second / overheads_.memory_cost;
    // Few blocks cannot keep enough loads in flight.
    const double readers =
        std::max(static_cast<double>(request_.batch) * row_tiles() * col_tiles() *
                     (kernel_.has(Extension::split_k) ? splits : 1),
                 1.0);
    // Rows that are a large power of two apart, all read at the same k, conflict on memory
    // channels.
    constexpr std::int64_t crowding_bits = 8 << 16;
    const std::int64_t row_bits = request_.k() * size_bits(candidate_.a.native.element);
    const double crowding = row_bits % crowding_bits == 0
                                ? 1 + costs_.memory_channel_conflict_penalty / (splits * splits)
                                : 1;
    return rates_.memory_bytes_per_second / overheads_.memory_cost / crowding /
           std::hypot(1, rates_.processors / (costs_.memory_processors_per_reader * readers));
  }

  [[nodiscard]] double epilogue_cycles(Element output) const {
    if (output == Element::f64) return kernel_.cycles_per_f64_epilogue;
    return kernel_.cycles_per_epilogue *
           (output == Element::u8 ? costs_.epilogue_residue_slowdown : 1);
  }

  const Request& request_;
  const Candidate& candidate_;
  const KernelDescriptor& kernel_;
  const Tile& tile_;
  const Overheads& overheads_;
  const Rates& rates_;
  const Costs& costs_;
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
  const double bytes = bytes_of(request.a.values) + bytes_of(request.b.values) +
                       outputs * size_bytes(request.output);
  return {timing.seconds, timing.useful / with_work, with_work / (with_work + timing.idle_arrays),
          2 * outputs * static_cast<double>(request.k()) / bytes, timing.memory > 0};
}

}  // namespace

double bytes_of(const ConstMatrix& matrix) {
  return static_cast<double>(matrix.rows * matrix.cols * matrix.batch) * size_bits(matrix.element) /
         8;
}

double moved_bytes_of(const ConstMatrix& matrix) {
  if (matrix.rows * matrix.cols <= 1) return bytes_of(matrix);
  const std::int64_t stride = is_k_major(matrix) ? matrix.col_stride : matrix.row_stride;
  return bytes_of(matrix) * static_cast<double>(std::clamp<std::int64_t>(
                                stride, 1, 8 * sector_bytes / size_bits(matrix.element)));
}

double overlapped(double first, double second) {
  return std::sqrt(std::sqrt(first * first * first * first + second * second * second * second));
}

double with_host_time(const Rates& rates, double seconds, int launches, int packs, bool has_sums) {
  const Costs& costs = *rates.costs;
  const double host_seconds = rates.launch_seconds * (costs.host_time_per_launch * launches +
                                                      costs.host_time_per_pack * packs +
                                                      (has_sums ? costs.host_time_for_sums : 0));
  // Among candidates that the host's launches limit, this still favours the fastest on the device.
  const auto [shorter, longer] = std::minmax({seconds, host_seconds});
  return longer + costs.host_exposed_share * shorter;
}

double reduction_seconds(const Rates& rates, Element sums, double outputs, double splits) {
  const Costs& costs = *rates.costs;
  const bool is_deep = is_complex(sums) || (splits > split_totals && !is_integer(sums));
  const double numbers = outputs * (is_complex(sums) ? 2 : 1);
  const double each = deep_threads_per_number(static_cast<std::int64_t>(splits), numbers);
  const double cycles =
      is_deep ? numbers * each * costs.reduction_deep_cycles_per_thread / rates.processors +
                    splits / each * costs.reduction_cycles_per_split
              : outputs * costs.reduction_cycles_per_output / rates.processors +
                    splits * costs.reduction_cycles_per_split;
  return pass_seconds(rates,
                      costs.reduction_memory_slowdown * outputs * splits * size_bytes(sums)) +
         (costs.reduction_latency_cycles + cycles) / rates.cycles_per_second;
}

Format multiplied_format(const Candidate& candidate) {
  if (candidate.kernel->is(KernelKind::strided) && !candidate.arithmetic.aligns())
    return {candidate.arithmetic.accumulator};
  const Element a = component_of(candidate.a.native.element);
  const Element b = component_of(candidate.b.native.element);
  const Format wider{size_bits(a) < size_bits(b) ? b : a};
  return candidate.kernel->is(KernelKind::sparse) ? wider.two_of_four() : wider;
}

double pass_seconds(const Rates& rates, double bytes) {
  if (rates.memory_bytes_per_second == 0) return 0;
  return rates.launch_seconds + bytes / rates.memory_bytes_per_second;
}

Cost predict_cost(const Request& request, const Candidate& candidate) {
  if (request.target.chip != nullptr) return cost_on_arrays(*request.target.chip, request);
  const Rates& rates = request.target.rates;
  Effort effort;
  add_packing(rates, request.a, candidate.a, effort);
  add_packing(rates, request.b, candidate.b, effort);
  // Folding checks the numbers as it goes, so it needs no separate range check.
  const auto checked_bytes = [](const OperandRequest& operand, const OperandFeed& side) {
    return side.least_kept > 0 && !side.folding ? bytes_of(operand.values) : 0;
  };
  if (const double bytes =
          checked_bytes(request.a, candidate.a) + checked_bytes(request.b, candidate.b);
      bytes > 0)
    effort.add_pass(rates, bytes);
  // The check and the last resort each cost a launch, unless a pack or the kernel does their work.
  if (candidate.guard.is_used() && !candidate.kernel->has(Extension::last_resort)) {
    effort.seconds += 2 * rates.launch_seconds;
  } else if (candidate.guard.is_used() && !candidate.a.folding && !candidate.b.folding) {
    effort.seconds += rates.launch_seconds;
  }
  // The fallback's pack and kernel are launched on any data.
  if (folds_narrowly(candidate)) effort.seconds += 2 * rates.launch_seconds;
  return Multiply(request, candidate, reading_of)
      .cost(candidate.splits > 1 ? candidate.split_depth : request.k(), effort, candidate.stream_k);
}

std::int64_t fastest_split_depth(const Request& request, const Candidate& candidate,
                                 double most_bytes) {
  const Tile& tile = candidate.kernel->tile;
  std::int64_t best = request.k();
  if (!candidate.kernel->has(Extension::split_k) || request.m() * request.n() == 0 ||
      request.batch == 0)
    return best;
  const Multiply multiply(request, candidate, dense_reading_of);
  double least_seconds = multiply.cost(best, {}).seconds / gain_worth_workspace;
  // The splits that are tried fill the device with this many waves of tiles.
  for (const double each : {0.25, 0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 16.0, 32.0, 48.0}) {
    // This limits the partial sums to three times what the processors hold at once.
    if (each > 3 * tile.per_processor) break;
    const auto splits = static_cast<std::int64_t>(each * multiply.slots() / multiply.tiles());
    if (splits < 2) continue;
    const std::int64_t depth = round_up(ceil_div(request.k(), splits), tile.k);
    if (depth >= request.k()) continue;
    const Matrix sums = sums_layout(request, candidate, ceil_div(request.k(), depth));
    const double seconds = multiply.cost(depth, {}).seconds;
    const auto bytes =
        static_cast<double>(sums.batch * sums.batch_stride * size_bytes(sums.element));
    if (seconds >= least_seconds || bytes > most_bytes) continue;
    least_seconds = seconds;
    best = depth;
  }
  return best;
}

StreamK fastest_stream_k(const Request& request, const Candidate& candidate,
                         std::int64_t split_depth, double most_bytes) {
  const std::vector<StreamK> schedules = stream_schedules(request, candidate);
  if (schedules.empty()) return {};
  // Only the last wave differs, so predictions tell these apart more finely than other candidates.
  constexpr double least_gain = 1.005;
  const Multiply multiply(request, candidate, dense_reading_of);
  double least_seconds =
      request.asks_for_stream_k ? HUGE_VAL : multiply.cost(split_depth, {}).seconds / least_gain;
  StreamK best;
  for (const StreamK& own : schedules) {
    const double seconds = multiply.cost(request.k(), {}, own).seconds;
    const auto bytes =
        stream_k_bytes(own, candidate.kernel->tile, candidate.arithmetic.accumulator);
    if (seconds >= least_seconds || static_cast<double>(bytes) > most_bytes) continue;
    least_seconds = seconds;
    best = own;
  }
  return best;
}

}  // namespace polygemm::core
