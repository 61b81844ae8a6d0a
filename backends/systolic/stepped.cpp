// Drives a chip's arrays cycle by cycle. Nothing here knows when things are due: a controller at
// the top left corner sends out a row of A or a row of weights whenever it may, and the cycles are
// counted until the last sum has left.
//
// What the controller sends reaches row r and column c only r + c cycles later, so all cells of an
// antidiagonal work on one row of A. The first row for a tile makes each cell take its shadow
// weights as it passes, and the next tile's weights follow right behind it.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/common/host/finish.hpp"
#include "backends/systolic/cells.hpp"
#include "backends/systolic/multiply.hpp"
#include "core/base/text.hpp"
#include "core/base/threads.hpp"
#include "core/steps/backend.hpp"
#include "core/targets/array_timing.hpp"

namespace polygemm::systolic {
namespace {

using core::ceil_div;

/// What every array of one run shares.
struct Work {
  const Chip& chip;
  core::Arithmetic arithmetic;
  int terms;
  core::ArrayJobs jobs;
  host::Reader a;
  host::Reader b;
  core::Epilogue epilogue;
  const ConstMatrix* first_sums;  ///< The sums start from this, or from zero if it is null.

  [[nodiscard]] std::int64_t busy_arrays() const {
    return std::min<std::int64_t>(chip.arrays, jobs.grid.count());
  }
};

/// One tile of weights, with the band of D that it adds to.
struct Load {
  core::Position corner;
  std::int64_t k;
};

/// A row of A, or of weights, on its way through the array.
struct Wave {
  Load load;
  std::int64_t row;
};

/// Entry `delay` is what was pushed that many cycles ago, and its numbers travel with it.
class DelayLine {
 public:
  DelayLine(int length, int carrying, std::int64_t width)
      : waves_(length), carrying_(carrying), width_(width), numbers_(carrying * width) {}

  void push(const std::optional<Wave>& wave) {
    ++pushes_;
    std::optional<Wave>& oldest = waves_[pushes_ % std::ssize(waves_)];
    travelling_ += (wave ? 1 : 0) - (oldest ? 1 : 0);
    oldest = wave;
  }
  [[nodiscard]] const std::optional<Wave>& operator[](int delay) const {
    return waves_[(pushes_ + std::ssize(waves_) - delay) % std::ssize(waves_)];
  }
  [[nodiscard]] bool is_empty() const { return travelling_ == 0; }

  /// Reads the numbers of the newest entry. Those outside `window` are `padding`.
  void fill(const host::Reader& reader, const core::Arithmetic& arithmetic,
            const host::Window& window, std::ptrdiff_t row_step, double padding) {
    const std::span values(&numbers_.values[offset_of(0)], width_);
    std::ranges::fill(values, padding);
    if (window.rows > 0 && window.cols > 0) reader.read(window, values.data(), row_step, 1);
    host::make_factors(arithmetic, reader.element(), values, &numbers_.powers[offset_of(0)]);
  }
  [[nodiscard]] host::Factors factors(int delay) const { return numbers_.at(offset_of(delay)); }

 private:
  [[nodiscard]] std::int64_t offset_of(int delay) const {
    return (pushes_ + carrying_ - delay) % carrying_ * width_;
  }

  std::vector<std::optional<Wave>> waves_;
  std::int64_t carrying_;  ///< The entries that still need their numbers.
  std::int64_t width_;
  host::FactorBuffer numbers_;
  std::int64_t pushes_ = 0;
  int travelling_ = 0;
};

/// Tells the caller now and then how far all the arrays have come.
class Reporter {
 public:
  Reporter(const Work& work, const Progress& progress)
      : progress_(progress),
        period_(std::clamp<std::int64_t>(
            terms_per_report / work.chip.rows / work.chip.cols / work.terms, 1, longest_period)),
        estimate_(
            static_cast<double>(work.jobs.grid.count() * work.jobs.k_tiles) *
                static_cast<double>(std::max<std::int64_t>(work.jobs.band_rows, work.chip.rows)) +
            static_cast<double>(work.busy_arrays()) * (2 * work.chip.rows + work.chip.cols)) {}

  void count_cycle() {
    if (!progress_ || ++cycles_ % period_ != 0) return;
    const std::scoped_lock lock(mutex_);
    progress_(static_cast<double>(cycles_) / estimate_);
  }

 private:
  static constexpr std::int64_t terms_per_report = 1 << 22;
  static constexpr std::int64_t longest_period = 1024;

  const Progress& progress_;
  std::int64_t period_;
  double estimate_;  ///< An upper bound on the number of cycles.
  std::atomic<std::int64_t> cycles_ = 0;
  std::mutex mutex_;
};

/// The system would overcommit memory, and then end the process, so check first.
void require_memory(const Work& work) {
  constexpr double bytes_per_term = 64;
  const Chip& chip = work.chip;
  const double bytes =
      bytes_per_term * core::round_up(chip.rows, host::lanes) * chip.cols * work.terms *
      static_cast<double>(std::min<std::int64_t>(work.busy_arrays(), core::plain_threads()));
  if (bytes < static_cast<double>(core::systolic_backend().devices().front().memory_bytes)) return;
  throw Error(ErrorCode::memory,
              core::text("stepping arrays of ", chip.rows, "x", chip.cols, " takes ",
                         std::ceil(bytes / 0x1p30),
                         " GiB, which is more than the host has; use smaller ones"));
}

class Array {
 public:
  explicit Array(const Work& work)
      : work_(work),
        rows_(work.chip.rows),
        cols_(work.chip.cols),
        depth_(std::int64_t{rows_} * work.terms),
        cells_(work.arithmetic, rows_, cols_, work.terms),
        inputs_(rows_ + cols_ - 1, rows_, depth_),
        weights_(cols_, cols_, std::int64_t{cols_} * work.terms),
        accumulators_(work.jobs.k_tiles > 1 ? work.jobs.band_rows * cols_ : 0) {}

  /// Runs the jobs of array `index`, and returns its cycles.
  std::int64_t run(std::int64_t index, Reporter& reporter) {
    const std::int64_t loads =
        ceil_div(work_.jobs.grid.count() - index, work_.chip.arrays) * work_.jobs.k_tiles;
    // Loads whose rows of A have begun to stream. The next load is in the shadow registers.
    std::int64_t begun = 0;
    std::int64_t rows_left = 0;
    int shadow_rows = 0;
    for (std::int64_t cycle = 0;; ++cycle) {
      if (rows_left == 0 && shadow_rows == rows_) {
        ++begun;
        rows_left = work_.jobs.band_rows;
        shadow_rows = 0;
      }
      const bool loads_weights = begun < loads && shadow_rows < rows_;

      send_inputs(rows_left > 0 ? std::optional(Wave{load_of(index, begun - 1),
                                                     work_.jobs.band_rows - rows_left--})
                                : std::nullopt);
      send_weights(loads_weights ? std::optional(Wave{load_of(index, begun), shadow_rows++})
                                 : std::nullopt);
      if (begun == loads && inputs_.is_empty()) return cycle;
      clock();
      reporter.count_cycle();
    }
  }

 private:
  [[nodiscard]] Load load_of(std::int64_t index, std::int64_t load) const {
    const auto [batch, band, across] =
        work_.jobs.grid.at(index + load / work_.jobs.k_tiles * work_.chip.arrays);
    return {{batch, band * work_.jobs.band_rows, across * cols_},
            load % work_.jobs.k_tiles * depth_};
  }
  [[nodiscard]] std::int64_t k() const { return work_.a.stored().cols; }

  void send_inputs(const std::optional<Wave>& wave) {
    inputs_.push(wave);
    if (!wave) return;
    const auto& [corner, first] = wave->load;
    const std::int64_t row = corner.row + wave->row;
    inputs_.fill(work_.a, work_.arithmetic,
                 {{corner.batch, row, first},
                  row < work_.epilogue.d.rows ? 1 : 0,
                  std::min(depth_, k() - first)},
                 0, 0.0);
  }

  void send_weights(const std::optional<Wave>& wave) {
    weights_.push(wave);
    if (!wave) return;
    const core::Position& corner = wave->load.corner;
    const std::int64_t first = wave->load.k + wave->row * work_.terms;
    // A product of negative zero changes no sum, not even a zero.
    weights_.fill(work_.b, work_.arithmetic,
                  {{corner.batch, corner.col, first},
                   std::min<std::int64_t>(cols_, work_.epilogue.d.cols - corner.col),
                   std::min<std::int64_t>(work_.terms, k() - first)},
                  work_.terms, -0.0);
  }

  void clock() {
    cells_.shift();
    for (int row = 0; row < rows_; ++row) {
      if (inputs_[row])
        cells_.enter_inputs(row, inputs_.factors(row) + std::ptrdiff_t{row} * work_.terms);
    }
    for (int diagonal = 0; diagonal < rows_ + cols_ - 1; ++diagonal) {
      const std::optional<Wave>& wave = inputs_[diagonal];
      if (!wave || wave->row > 0) continue;
      for (int row = std::max(diagonal - cols_ + 1, 0); row <= std::min(diagonal, rows_ - 1); ++row)
        cells_.take_shadow(row, diagonal - row,
                           wave->load.k + std::int64_t{row} * work_.terms < k());
    }
    for (int col = 0; col < cols_; ++col) {
      if (const auto& wave = weights_[col])
        cells_.load_shadow(static_cast<int>(wave->row), col,
                           weights_.factors(col) + std::ptrdiff_t{col} * work_.terms);
      cells_.enter_sum(col, sum_for(inputs_[col], col));
    }
    cells_.multiply();
    for (int col = 0; col < cols_; ++col) collect(inputs_[rows_ - 1 + col], col);
  }

  [[nodiscard]] std::optional<core::Position> place_of(const Wave& wave, int col) const {
    const core::Position& corner = wave.load.corner;
    const core::Position at{corner.batch, corner.row + wave.row, corner.col + col};
    if (at.row >= work_.epilogue.d.rows || at.col >= work_.epilogue.d.cols) return {};
    return at;
  }

  [[nodiscard]] double sum_for(const std::optional<Wave>& wave, int col) const {
    if (!wave) return 0;
    if (wave->load.k > 0) return accumulators_[wave->row * cols_ + col];
    const auto at = place_of(*wave, col);
    return at && work_.first_sums != nullptr ? core::load(*work_.first_sums, *at) : 0;
  }

  void collect(const std::optional<Wave>& wave, int col) {
    if (!wave) return;
    const double sum = cells_.sum_at_bottom(col);
    if (wave->load.k + depth_ < k()) {
      accumulators_[wave->row * cols_ + col] = sum;
    } else if (const auto at = place_of(*wave, col)) {
      const double held = as_held(work_.arithmetic, sum);
      host::finish(work_.epilogue, {*at, 1, 1}, &held, 1);
    }
  }

  const Work& work_;
  int rows_;
  int cols_;
  std::int64_t depth_;  ///< The terms of K in one tile of weights.
  Cells cells_;
  DelayLine inputs_;
  DelayLine weights_;
  std::vector<double> accumulators_;  ///< A band's sums, between their tiles of K.
};

}  // namespace

std::int64_t multiply_by_steps(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                               const Queue& queue, const Stepping& stepping) {
  const Chip& chip = stepping.chip;
  const Matrix& d = step.epilogue.d;
  const int terms = kernel.is(core::KernelKind::decoding)
                        ? core::terms_per_cell(chip, stepping.a, stepping.b)
                        : kernel.arithmetic.block_terms;
  const bool from_c = starts_from_c(kernel, step.epilogue);
  Work work{chip,
            arithmetic_for(kernel, step),
            terms,
            core::jobs_of(chip, {d.rows, d.cols, step.a.cols, d.batch}, terms),
            host::Reader::of_a(step),
            host::Reader::of_b(step),
            step.epilogue,
            from_c ? &step.epilogue.c : nullptr};
  if (from_c) work.epilogue.beta = 0;

  require_memory(work);
  Reporter reporter(work, stepping.progress);
  std::vector<std::int64_t> cycles(work.busy_arrays());
  core::parallel_for(
      queue, std::ssize(cycles), [&] { return Array(work); },
      [&](Array& array, std::int64_t index) { cycles[index] = array.run(index, reporter); });
  if (stepping.progress) stepping.progress(1);
  return std::ranges::max(cycles);
}

}  // namespace polygemm::systolic
