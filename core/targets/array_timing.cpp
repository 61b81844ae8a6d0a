// The closed form of a systolic chip's time. docs/systolic.md derives it.
#include "core/targets/array_timing.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/float_environment.hpp"
#include "core/base/precision.hpp"
#include "core/base/text.hpp"
#include "core/operands/scales.hpp"
#include "core/operands/validation.hpp"
#include "core/targets/catalogue.hpp"

namespace polygemm {
namespace {

using systolic::Chip;
using systolic::Product;
using systolic::Schedule;

constexpr int sum_bytes = 4;

Schedule schedule_of(const Chip& chip, const core::ArrayJobs& jobs) {
  const std::int64_t loads = core::ceil_div(jobs.grid.count(), chip.arrays) * jobs.k_tiles;
  // The next weights load behind the stream, one row of cells in each cycle.
  const std::int64_t interval = std::max<std::int64_t>(jobs.band_rows, chip.rows);
  return {jobs.band_rows, interval, loads,
          chip.rows + (loads - 1) * interval + jobs.band_rows + chip.rows + chip.cols - 2};
}

void validate_product(const Chip& chip, const Product& product) {
  core::validate_format("A", product.a);
  core::validate_format("B", product.b);
  core::require_dense("A", product.a);
  core::require_dense("B", product.b);
  core::require_real("A", product.a);
  core::require_real("B", product.b);
  if (product.a.element == Element::i32 || product.b.element == Element::i32) {
    core::throw_unsupported("no kernel multiplies i32; name a format of 8 bits, or a float");
  }
  double streamed_rows = 1;
  for (const auto& [extent, unit] : {std::pair{product.m, 1},
                                     {product.n, chip.cols},
                                     {product.k, chip.rows},
                                     {product.batch, 1}}) {
    if (extent < 1)
      core::throw_invalid_argument("an extent or the batch is ", extent,
                                   ", so there is nothing to time");
    streamed_rows *= std::ceil(static_cast<double>(extent) / unit);
  }
  // Even if each had to wait for its weights, the schedule's integers cannot overflow.
  if (streamed_rows * chip.rows > 0x1p60)
    core::throw_invalid_argument("the product is too large to time; split it");
}

/// Each part has as many significant bits as the cells take.
int parts_of(const Format& format) {
  constexpr int cell_bits = 8;
  return core::ceil_div(core::significant_bits(format.element), cell_bits);
}

double bytes_per_element(const Format& format) {
  const double bytes = size_bits(format.element) / 8.0;
  if (!core::has_block_scales(format) || format.block.depth == Block::whole) return bytes;
  return bytes + (format.scale == ScaleEncoding::f32 ? 4.0 : 1.0) / format.block.depth /
                     std::max(format.block.rows, 1);
}

/// How often each element of A and of B comes from memory.
struct Reads {
  double a = 1;
  double b = 1;
};

/// Half of the vector memory keeps the smaller operand, or else a square of sums, and the other
/// half takes what streams past.
Reads reads_of(const Chip& chip, const Product& product) {
  const auto m = static_cast<double>(product.m);
  const auto n = static_cast<double>(product.n);
  const double kept_bytes = static_cast<double>(chip.vector_memory_bytes) / 2;
  const double smaller_bytes =
      static_cast<double>(product.k) *
      std::min(m * bytes_per_element(product.a), n * bytes_per_element(product.b));
  if (kept_bytes == 0 || smaller_bytes <= kept_bytes) return {};
  const double side = std::sqrt(kept_bytes / sum_bytes);
  return {std::ceil(n / side), std::ceil(m / side)};
}

/// One for each part that has to be made of an element, and one for its block scale.
int decoding_operations(const Chip& chip, const Format& format, int cell_terms) {
  const bool is_native = format.element == chip.element || cell_terms > 1;
  return (is_native ? 0 : parts_of(format)) + (core::has_block_scales(format) ? 1 : 0);
}

/// Stalls beyond `busy` cycles, for work that takes `needed` beside them.
double exposed(double needed, double busy) { return std::ceil(std::max(needed - busy, 0.0)); }

}  // namespace

void core::validate_chip(const Chip& chip) {
  constexpr int longest_side = 4096;
  constexpr int most_arrays = 1 << 16;
  constexpr int most_terms = 32;
  if (std::min(chip.rows, chip.cols) < 1 || std::max(chip.rows, chip.cols) > longest_side) {
    throw_invalid_argument("the array is ", chip.rows, "x", chip.cols,
                           "; each side must be from 1 to ", longest_side);
  }
  if (chip.arrays < 1 || chip.arrays > most_arrays) {
    throw_invalid_argument("the chip has ", chip.arrays, " arrays; it must have from 1 to ",
                           most_arrays);
  }
  if (std::min(chip.int8_terms, chip.fp8_terms) < 1 ||
      std::max(chip.int8_terms, chip.fp8_terms) > most_terms) {
    throw_invalid_argument("a cell must take from 1 to ", most_terms, " terms in a cycle");
  }
  for (const double figure :
       {chip.cycles_per_second, chip.published_peak, chip.memory_bytes_per_second,
        static_cast<double>(chip.vector_memory_bytes),
        static_cast<double>(chip.vector_operations_per_cycle)}) {
    if (!std::isfinite(figure) || figure < 0) {
      throw_invalid_argument("the chip has a rate or size of ", figure,
                             "; use a positive one, or zero if it is unknown");
    }
  }
}

int core::terms_per_cell(const Chip& chip, const Format& a, const Format& b) {
  if (size_bytes(a.element) > 1 || size_bytes(b.element) > 1 || has_block_scales(a) ||
      has_block_scales(b) || is_integer(a.element) != is_integer(b.element)) {
    return 1;
  }
  return is_integer(a.element) ? chip.int8_terms : chip.fp8_terms;
}

core::ArrayJobs core::jobs_of(const Chip& chip, const Product& product, int cell_terms) {
  const auto in_bands_of = [&](std::int64_t rows) {
    return ArrayJobs{
        {product.batch, core::ceil_div(product.m, rows), core::ceil_div(product.n, chip.cols), 1},
        rows,
        core::ceil_div(product.k, std::int64_t{chip.rows} * cell_terms)};
  };
  // The sums of every array's band must fit half of the vector memory.
  const std::int64_t tallest = chip.vector_memory_bytes / 2 / sum_bytes / chip.cols / chip.arrays;
  const std::int64_t fewest = chip.vector_memory_bytes == 0
                                  ? 1
                                  : core::ceil_div(product.m, std::max<std::int64_t>(tallest, 1));
  ArrayJobs best = in_bands_of(core::ceil_div(product.m, fewest));
  for (std::int64_t bands = fewest + 1; bands < fewest + chip.arrays; ++bands) {
    const ArrayJobs jobs = in_bands_of(core::ceil_div(product.m, bands));
    if (schedule_of(chip, jobs).cycles < schedule_of(chip, best).cycles) best = jobs;
  }
  return best;
}

Chip systolic::chip_of(std::string_view target) {
  const core::DefaultFloatEnvironment environment;
  if (const Chip* chip = core::find_target(target).chip) return *chip;
  core::throw_invalid_argument("target ", target,
                               " has no systolic arrays; name a TPU, such as tpu-v4");
}

systolic::Timing systolic::predict(const Chip& chip, const Product& product) {
  const core::DefaultFloatEnvironment environment;
  core::validate_chip(chip);
  validate_product(chip, product);
  if (chip.peak() == 0)
    core::throw_invalid_argument(
        "the chip has neither a clock nor a published peak; give it a clock");
  const int cell_terms = core::terms_per_cell(chip, product.a, product.b);
  const core::ArrayJobs jobs = core::jobs_of(chip, product, cell_terms);
  Timing timing{.schedule = schedule_of(chip, jobs),
                .passes = parts_of(product.a) * parts_of(product.b),
                .peak = chip.peak() * cell_terms};
  const Schedule& schedule = timing.schedule;
  const double m = static_cast<double>(product.m) * static_cast<double>(product.batch);
  const double n = static_cast<double>(product.n) * static_cast<double>(product.batch);
  const auto k = static_cast<double>(product.k);
  const double outputs = m * static_cast<double>(product.n);
  const double cells = 1.0 * chip.rows * chip.cols * chip.arrays;

  const auto streaming = static_cast<double>(schedule.loads * schedule.streamed_rows);
  const double with_work = static_cast<double>(jobs.grid.count()) *
                           static_cast<double>(jobs.k_tiles * jobs.band_rows) / chip.arrays;
  timing.useful = outputs * k / (cells * cell_terms);
  timing.padding = with_work - timing.useful;
  timing.idle_arrays = streaming - with_work;
  timing.fill_and_drain = chip.rows + chip.cols - 2;
  timing.weight_loads = static_cast<double>(
      chip.rows + (schedule.loads - 1) * (schedule.interval - schedule.streamed_rows));
  timing.extra_passes = static_cast<double>(schedule.cycles) * (timing.passes - 1);
  double cycles = static_cast<double>(schedule.cycles) * timing.passes;

  // Where no clock is known, a cycle lasts as long as the published peak implies.
  const double seconds_per_cycle = 2 * cells / chip.peak();
  const Reads reads = reads_of(chip, product);
  if (chip.memory_bytes_per_second > 0) {
    const double bytes = m * k * reads.a * bytes_per_element(product.a) +
                         n * k * reads.b * bytes_per_element(product.b) +
                         outputs * size_bytes(product.output);
    cycles += timing.memory =
        exposed(bytes / chip.memory_bytes_per_second / seconds_per_cycle, cycles);
  }
  if (chip.vector_operations_per_cycle > 0) {
    // The epilogue multiplies by alpha and by the scale of each side, and rounds.
    const int per_output = 2 + (product.a.scaled() ? 1 : 0) + (product.b.scaled() ? 1 : 0);
    const double operations = m * k * reads.a * decoding_operations(chip, product.a, cell_terms) +
                              n * k * reads.b * decoding_operations(chip, product.b, cell_terms) +
                              outputs * per_output;
    cycles += timing.vector_unit = exposed(operations / chip.vector_operations_per_cycle, cycles);
  }
  if (!(cycles < 0x1p62))
    core::throw_invalid_argument("the product takes more than 2^62 cycles; split it");
  timing.cycles = std::llround(cycles);
  timing.seconds = cycles * seconds_per_cycle;
  timing.utilization = timing.useful / cycles;
  return timing;
}

std::vector<systolic::Cell> systolic::snapshot(const Chip& chip, const Product& product,
                                               std::int64_t cycle) {
  const core::DefaultFloatEnvironment environment;
  core::validate_chip(chip);
  validate_product(chip, product);
  const int cell_terms = core::terms_per_cell(chip, product.a, product.b);
  const core::ArrayJobs jobs = core::jobs_of(chip, product, cell_terms);
  const Schedule schedule = schedule_of(chip, jobs);
  std::vector<Cell> cells(static_cast<std::size_t>(chip.rows) * chip.cols);
  if (cycle < 0 || cycle >= schedule.cycles) return cells;
  for (int row = 0; row < chip.rows; ++row) {
    for (int col = 0; col < chip.cols; ++col) {
      Cell& cell = cells[row * chip.cols + col];
      // The cycles since the first row of A was due at this cell.
      const std::int64_t age = cycle - row - col - chip.rows;
      cell.loads_weight = age == -chip.rows;
      if (age < 0 || age >= schedule.loads * schedule.interval) continue;
      cell.load = age / schedule.interval;
      const std::int64_t in_band = age % schedule.interval;
      cell.loads_weight = in_band == 0 && cell.load + 1 < schedule.loads;
      if (in_band >= jobs.band_rows) continue;
      const auto job = jobs.grid.at(cell.load / jobs.k_tiles * chip.arrays);
      const bool is_inside = job.row * jobs.band_rows + in_band < product.m &&
                             job.col * chip.cols + col < product.n &&
                             (cell.load % jobs.k_tiles * chip.rows + row) * cell_terms < product.k;
      cell.state = is_inside ? Cell::State::working : Cell::State::padding;
    }
  }
  return cells;
}

}  // namespace polygemm
