#include "core/select/strided_cost.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/base/layout.hpp"
#include "core/select/cost_model.hpp"
#include "core/steps/folded_tiles.hpp"
#include "core/steps/split_order.hpp"
#include "core/steps/staged_tile.hpp"

namespace polygemm::core {
namespace {

double whole(double count, double each) { return std::ceil(count / each); }

double bytes_moved_for(const ConstMatrix& matrix) {
  return bytes_of(matrix) > 0
             ? size_bytes(matrix.element) * moved_bytes_of(matrix) / bytes_of(matrix)
             : size_bytes(matrix.element);
}

/// Whether the stride between the operand's lines is a multiple of `bytes`. Its address does not
/// count, or a copy of the same matrix could get other bits.
bool has_lines_on(const ConstMatrix& operand, int bytes) {
  const std::int64_t stride = is_k_major(operand) ? operand.row_stride : operand.col_stride;
  return stride * size_bytes(operand.element) % bytes == 0;
}

class StridedMultiply {
 public:
  StridedMultiply(const Request& request, const KernelDescriptor& kernel, bool swapped,
                  const Fit& fit, std::int64_t depth)
      : request_(request),
        kernel_(kernel),
        shape_(kernel.strided),
        fit_(fit),
        rates_(request.target.rates),
        costs_(rates_.costs->strided),
        first_((swapped ? request.b : request.a).values),
        second_((swapped ? request.a : request.b).values),
        depth_(static_cast<double>(depth)),
        splits_(std::max(whole(k_, depth_), 1.0)),
        has_plain_columns_(swapped != request.output_runs_down_columns && splits_ == 1 &&
                           !request.output_is_scattered) {}

  [[nodiscard]] Cost cost() const {
    double cycles = 0;
    if (shape_.loop == StridedLoop::fitted)
      cycles = fitted_cycles() * (shape_.takes_lists ? costs_.lists_slowdown : 1);
    if (fit_.half.matrix == StoredHalf::Of::first_operand) cycles *= costs_.mirrored_slowdown;
    if (shape_.loop == StridedLoop::vector) cycles = vector_cycles();
    if (shape_.loop == StridedLoop::tiny) cycles = tiny_cycles();
    if (shape_.loop == StridedLoop::interleaved) cycles = interleaved_cycles();
    const StridedCosts::Loop& own = costs_.loops.at(static_cast<std::size_t>(shape_.loop));
    const double work_seconds = cycles / rates_.cycles_per_second;
    const double memory_seconds =
        moved_bytes(own.missed_share) * own.memory_slowdown / rates_.memory_bytes_per_second;
    double seconds = rates_.launch_seconds + own.start_cycles / rates_.cycles_per_second +
                     overlapped(work_seconds, memory_seconds);
    const double outputs = batch_ * rows_ * cols_;
    const bool reduces = splits_ > 1 && !kernel_.has(Extension::joins_splits);
    if (splits_ > 1) {
      seconds += reduces ? reduction_seconds(rates_, sums_element(), outputs, splits_)
                         : joining_cycles() / rates_.cycles_per_second;
    }
    const double bytes =
        bytes_of(first_) + bytes_of(second_) + outputs * size_bytes(request_.output);
    return {.seconds = with_host_time(rates_, seconds, reduces ? 2 : 1, 0, splits_ > 1),
            .tile_efficiency = rows_ * cols_ /
                               (round_up_to(rows_, shape_.atom_rows, shape_.rows) *
                                round_up_to(cols_, shape_.atom_cols, shape_.cols)),
            .wave_efficiency = tiles() / (waves() * rates_.processors),
            .arithmetic_intensity = 2 * products() * outputs * k_ / bytes,
            .limited_by_memory = memory_seconds > work_seconds};
  }

 private:
  static double round_up_to(double extent, int atom, int otherwise) {
    const int unit = atom > 0 ? atom : otherwise;
    return whole(extent, unit) * unit;
  }

  [[nodiscard]] int parts() const { return is_complex(request_) ? 2 : 1; }
  [[nodiscard]] bool has_halves() const { return size_bytes(first_.element) == 2; }
  [[nodiscard]] int products() const { return parts() * (is_complex(first_.element) ? 2 : 1); }
  [[nodiscard]] Element sums_element() const {
    return sums_element_of(request_, kernel_.arithmetic);
  }
  [[nodiscard]] double row_tiles() const { return whole(rows_, fit_.rows); }
  [[nodiscard]] double col_tiles() const { return whole(cols_, fit_.cols); }
  [[nodiscard]] double tiles() const {
    return whole(batch_, fit_.matrices) * splits_ * tiles_each_;
  }
  [[nodiscard]] double waves() const { return whole(tiles(), rates_.processors); }

  /// A processor's cycles for one term of one sum. The kernel's own rate is that of its
  /// architecture's fastest device, so the peak bounds it on the others.
  [[nodiscard]] double cycles_per_term() const {
    const Tile& tile = kernel_.tile;
    const double own = kernel_.cycles_per_k_tile / (tile.m * tile.n * tile.k);
    const Arithmetic& arithmetic = kernel_.arithmetic;
    const double peak = request_.target.peak_of(
        Format{arithmetic.aligns() ? first_.element : arithmetic.accumulator});
    return peak == 0 ? own
                     : std::max(own, 2.0 * products() * rates_.processors *
                                         rates_.cycles_per_second / peak);
  }

  /// What an element costs the memory, which is slower for short pieces.
  [[nodiscard]] double interleaved_bytes(Element element) const {
    const bool is_aligned =
        (first_.row_stride | first_.col_stride) * size_bytes(element) % sector_bytes == 0;
    return size_bytes(element) + (is_aligned ? costs_.interleaved_bytes_per_piece
                                             : costs_.interleaved_bytes_per_unaligned_piece) /
                                     std::min<double>(fit_.matrices, batch_);
  }

  [[nodiscard]] double moved_bytes(double missed_share) const {
    const auto bytes = [&](const ConstMatrix& operand) {
      const bool is_coalesced =
          shape_.loop == StridedLoop::interleaved && operand.batch_stride <= 1;
      const double each = is_coalesced ? interleaved_bytes(operand.element)
                          : shape_.loop == StridedLoop::interleaved ? sector_bytes
                                                                    : bytes_moved_for(operand);
      return static_cast<double>(operand.rows) * k_ * each *
             (operand.batch_stride == 0 ? 1 : batch_);
    };
    const double repeats =
        std::min((col_tiles() * rows_ + row_tiles() * cols_) / (rows_ + cols_) - 1,
                 rates_.costs->memory_most_repeats);
    const double stored_share = fit_.half.matrix == StoredHalf::Of::output ? 0.5 : 1;
    const bool is_scattered = shape_.loop == StridedLoop::interleaved
                                  ? !request_.output_is_interleaved
                                  : request_.output_is_scattered;
    const double output_bytes = is_scattered ? sector_bytes
                                : shape_.loop == StridedLoop::interleaved
                                    ? interleaved_bytes(request_.output)
                                    : size_bytes(request_.output);
    return (bytes(first_) + bytes(second_)) * (1 + repeats * missed_share) +
           (splits_ > 1 ? 0 : batch_ * rows_ * cols_ * output_bytes * stored_share);
  }

  /// What the loading warps do for one stage of one operand.
  struct Loading {
    double copies;  ///< By each thread.
    double bytes;   ///< With the sectors and lines of the cache that they straddle.
  };

  [[nodiscard]] Loading loading_of(const ConstMatrix& operand, int tile_rows, double terms) const {
    const auto rows = static_cast<double>(std::min<std::int64_t>(tile_rows, operand.rows));
    const double length = is_k_major(operand) ? terms : rows;
    const double lines = is_k_major(operand) ? rows : terms;
    const double bytes = length * bytes_moved_for(operand);
    const double chunks = has_lines_on(operand, chunk_bytes) ? whole(bytes, chunk_bytes)
                          : has_halves() ? whole(bytes + most_overhang, chunk_bytes)
                                         : length;
    const double units = std::min(chunks, length);
    const double along =
        std::min<double>(std::bit_ceil(static_cast<unsigned>(units)), shape_.loading_threads);
    const double straddled = has_lines_on(operand, 4 * sector_bytes) ? 0
                             : has_lines_on(operand, sector_bytes)   ? costs_.off_line_bytes
                                                                     : costs_.off_sector_bytes;
    return {whole(units, along) *
                (whole(lines * along, shape_.loading_threads) + costs_.copies_per_pass),
            lines * (bytes + straddled + costs_.bytes_per_line)};
  }

  /// A block's multiplying warps and its loading warps each have a time of their own, and the
  /// blocks on a processor share its matrix cores and its path to the cache.
  [[nodiscard]] double fitted_cycles() const {
    const StridedCosts::Fitted& own = has_halves() ? costs_.halves : costs_.wider;
    const auto mean_atoms = [](double extent, int tile, int atom, int warps) {
      const double others = whole(extent, tile) - 1;
      return (others * whole(whole(tile, atom), warps) +
              whole(whole(extent - others * tile, atom), warps)) /
             (others + 1) * atom;
    };
    const double down = mean_atoms(rows_, fit_.rows, shape_.atom_rows, fit_.warps_down);
    const double across =
        mean_atoms(cols_, fit_.cols, shape_.atom_cols, multiplying_warps / fit_.warps_down);
    const double terms = whole(depth_, shape_.terms) * shape_.terms;
    const double stages = whole(depth_, fit_.terms);
    const double math =
        terms * multiplying_warps *
        std::max(down * across * cycles_per_term() *
                     (shape_.terms == 1 ? costs_.fma_slowdown : costs_.math_slowdown),
                 has_halves() ? (down + across) * costs_.half_cycles_per_read : 0);
    const double stores = down * across * (has_plain_columns_ ? 1 : own.strided_store_slowdown);
    const int output_bytes = size_bytes(splits_ > 1 ? sums_element() : request_.output);
    const double straddled = !has_plain_columns_ ? costs_.strided_store_bytes
                             : std::fmod(rows_ * output_bytes, sector_bytes) != 0
                                 ? own.unaligned_store_bytes
                                 : 0;
    const double stored_bytes =
        rows_ / row_tiles() * cols_ / col_tiles() * (output_bytes + straddled);

    const double stage_terms = std::min<double>(fit_.terms, depth_);
    Loading a = loading_of(first_, fit_.rows, stage_terms);
    if (fit_.half.matrix == StoredHalf::Of::first_operand) {
      // Half of the stages go one element at a time.
      const double elements = fit_.rows * stage_terms / shape_.loading_threads;
      a.copies = (a.copies + elements * (fit_.half.is_hermitian ? costs_.hermitian_copies
                                                                : costs_.mirrored_copies)) /
                 2;
    }
    const Loading b = loading_of(second_, fit_.cols, stage_terms);
    const double loads = depth_ / stage_terms;
    const double shared =
        overlapped(math + stages * own.stage_cycles + stores * own.cycles_per_output,
                   loads * (a.bytes + b.bytes) * costs_.cycles_per_loaded_byte +
                       stored_bytes * costs_.cycles_per_stored_byte);
    const double multiplying = math + terms * (down + across) * own.read_latency_cycles +
                               stages * own.stage_latency_cycles +
                               stores * own.output_latency_cycles + own.tile_latency_cycles;
    const double loading =
        loads * (a.copies + b.copies) * own.copy_cycles +
        stages * (fit_.stages == 2 ? costs_.load_latency_cycles : costs_.ring_latency_cycles);
    const bool is_uneven = waves() > 1 && std::fmod(waves(), shape_.per_processor) != 0;
    return overlapped((waves() + (is_uneven ? costs_.odd_wave_share : 0)) * shared,
                      whole(waves(), shape_.per_processor) * overlapped(multiplying, loading));
  }

  [[nodiscard]] double vector_cycles() const {
    const double iterations = whole(depth_, kernel_.tile.k);
    const double sums = shape_.threads * shape_.rows * shape_.cols;
    // Lanes that lie across an operand's contiguous axis each take a sector.
    const auto loads_of = [&](const ConstMatrix& operand, int rows, bool lanes_go_down) {
      const bool coalesces = lanes_go_down != is_k_major(operand) || operand.rows == 1 ||
                             (!lanes_go_down && operand.col_stride <= shape_.rows);
      return shape_.threads * shape_.terms * rows * (coalesces ? 1 : costs_.uncoalesced_slowdown);
    };
    const bool goes_down = shape_.row_threads > 1;
    const double loads = loads_of(first_, shape_.rows, goes_down) +
                         (goes_down ? shape_.threads * shape_.terms * shape_.cols
                                    : loads_of(second_, shape_.cols, false));
    const double issue = loads * costs_.vector_cycles_per_load +
                         sums * shape_.terms * cycles_per_term() * costs_.vector_math_slowdown;
    const double shuffled_words = goes_down ? 0 : sums * size_bytes(sums_element()) / 4;
    const double shared = waves() * (iterations * issue + costs_.vector_block_cycles +
                                     shuffled_words * costs_.vector_cycles_per_word);
    // The compiler usually leaves room for a block more than it must.
    const double alone = whole(waves(), shape_.per_processor + (shape_.threads < 256 ? 1 : 0)) *
                         iterations * (costs_.vector_latency_cycles + issue / shape_.per_processor);
    const double from_cache = batch_ * col_tiles() * rows_ * k_ * size_bytes(first_.element) *
                              costs_.vector_load_slowdown / rates_.cache_bytes_per_second *
                              rates_.cycles_per_second;
    return overlapped(overlapped(shared, alone), from_cache);
  }

  /// Every block counts its arrival, and the last of a tile then loads all of its partial sums.
  [[nodiscard]] double joining_cycles() const {
    const double sharers = std::min(shape_.threads / (fit_.rows * fit_.cols), split_totals);
    return whole(waves(), shape_.per_processor) * costs_.vector_arrival_cycles +
           costs_.vector_join_cycles +
           splits_ / sharers * size_bytes(sums_element()) * costs_.vector_join_cycles_per_byte;
  }

  [[nodiscard]] double tiny_cycles() const {
    const int bytes = size_bytes(first_.element);
    const TinyTiles staged = tiny_tiles(shape_, first_.element, kernel_.arithmetic.accumulator,
                                        fit_.rows, fit_.cols, static_cast<int>(k_));
    const int resident =
        std::clamp(kernel_.processor_shared_bytes / (staged.bytes_for(fit_.matrices) + 1024), 1,
                   shape_.per_processor + 1);
    const double threads =
        whole(whole(rows_, shape_.rows) * whole(cols_, shape_.cols) * fit_.matrices, 32) * 32;
    const double per_term = std::max(
        shape_.rows * shape_.cols * cycles_per_term(),
        (shape_.rows + shape_.cols) * std::max(bytes, 4) * costs_.tiny_cycles_per_read_byte);
    const double block = fit_.matrices * ((rows_ + cols_) * k_ *
                                              (bytes == 2 ? costs_.tiny_cycles_per_half
                                                          : costs_.tiny_cycles_per_input) +
                                          rows_ * cols_ * costs_.tiny_cycles_per_output) +
                         threads * k_ * per_term + costs_.tiny_block_cycles;
    return overlapped(waves() * block,
                      whole(waves(), resident) * (costs_.tiny_latency_cycles + block / 2 +
                                                  k_ * costs_.tiny_term_latency_cycles));
  }

  [[nodiscard]] double interleaved_cycles() const {
    const int bytes = size_bytes(first_.element);
    const double threads =
        whole(whole(fit_.rows, shape_.rows) * whole(fit_.cols, shape_.cols) * fit_.matrices, 32) *
        32;
    const double per_term =
        shape_.rows * shape_.cols * cycles_per_term() +
        (shape_.rows + shape_.cols) * std::max(bytes, 4) * costs_.interleaved_cycles_per_read_byte;
    const double rows = rows_ / row_tiles();
    const double cols = cols_ / col_tiles();
    const double block = threads * k_ * per_term +
                         fit_.matrices * ((rows + cols) * k_ *
                                              (costs_.interleaved_cycles_per_input +
                                               bytes * costs_.interleaved_cycles_per_loaded_byte) +
                                          rows * cols * costs_.interleaved_cycles_per_output);
    return overlapped(waves() * block, whole(waves(), shape_.per_processor) *
                                           (block + costs_.interleaved_latency_cycles));
  }

  const Request& request_;
  const KernelDescriptor& kernel_;
  const StridedShape& shape_;
  const Fit& fit_;
  const Rates& rates_;
  const StridedCosts& costs_;
  const ConstMatrix& first_;
  const ConstMatrix& second_;
  // An empty product costs as much as the smallest.
  double rows_ = std::max(static_cast<double>(first_.rows), 1.0);
  double cols_ = std::max(static_cast<double>(second_.rows), 1.0);
  double k_ = std::max(static_cast<double>(request_.k()), 1.0);
  double batch_ = std::max(static_cast<double>(request_.batch), 1.0);
  double tiles_each_ =
      tiles_in_matrix(static_cast<std::int64_t>(rows_), static_cast<std::int64_t>(cols_), fit_);
  double depth_;
  double splits_;
  bool has_plain_columns_;
};

}  // namespace

double tiles_in_matrix(std::int64_t rows, std::int64_t cols, const Fit& fit) {
  if (fit.half.matrix == StoredHalf::Of::output)
    return static_cast<double>(FoldedTiles(rows, fit).slots());
  return static_cast<double>(ceil_div(rows, fit.rows)) *
         static_cast<double>(ceil_div(cols, fit.cols));
}

Cost strided_cost(const Request& request, const KernelDescriptor& kernel, bool swapped,
                  const Fit& fit, std::int64_t depth) {
  return StridedMultiply(request, kernel, swapped, fit, depth).cost();
}

}  // namespace polygemm::core
