// The weight-only kernel: a few rows of BF16 activations times 4-bit weights, at memory speed.
//
// Tile    Rows x Cols over all of K. The warps take steps of 128 along K in turn, and their
//         accumulators are added in shared memory, in a fixed order.
// Lanes   The weights are the instruction's 16-row operand, an *atom*. A lane takes 32 consecutive
//         weights of a row, with their scales, and the same 32 terms of an activation row. Any
//         order of K serves if both share it, so the weights need no special layout.
// Memory  Each warp has two slots to itself, [activations] [weights] [scales], and fills one by
//         `cp.async` while it multiplies the other. That pads the end of K with zeros. Rows beyond
//         the edge are never filled, and the sums that they feed are never stored.
// Range   An E8M0 scale can take a weight out of BF16's normal range, or exceed 2^17. A block that
//         meets such a scale computes that column of its tile again, in double.
#pragma once

#include <cstdint>

#include "backends/common/warp/epilogue.hpp"
#include "backends/cuda/mma/atoms.cuh"
#include "backends/cuda/skinny/copies.cuh"
#include "backends/cuda/skinny/table.hpp"
#include "backends/cuda/skinny/weights.cuh"
#include "core/steps/portable/epilogue.hpp"
#include "core/steps/portable/source.hpp"
#include "polygemm/detail/scale_codec.hpp"

namespace polygemm::skinny {

struct Arguments {
  core::MultiplyStep step;

  int cols_per_tile;
  std::uint32_t tiles_down;
  std::uint32_t tiles_across;
  bool finishes_in_double;
};

template <int Index>
class Kernel {
  static constexpr Instance instance = instances[Index];
  static constexpr ScaleEncoding encoding = instance.weights.scale;
  static constexpr int block_depth = instance.weights.block.depth;
  static constexpr int rows = instance.rows;
  static constexpr int cols = instance.cols;

  static constexpr int warps = instance.warps;
  static constexpr int groups = rows / 8;
  static constexpr int atoms = cols / atom_rows;
  static constexpr int scale_bytes = instance.scale_bytes();
  static constexpr int weights_offset = rows * 2 * step_depth;
  static constexpr int scales_offset = weights_offset + cols * step_depth / 2;
  static constexpr int step_bytes = instance.step_bytes();
  static constexpr int row_floats =
      cols + 4;  // The padding spreads a warp's stores over the banks.
  /// After the sums, a byte for each column says whether it must be computed again.
  static constexpr int marks_offset = warps * rows * row_floats * sizeof(float);
  using Sums = float[atoms][groups][4];
  using Pairs = std::uint32_t[groups][4][4];

 public:
  using Arguments = skinny::Arguments;
  static constexpr int threads = warps * simt::lanes;
  static constexpr int shared_bytes = instance.shared_bytes();
  static_assert(marks_offset + cols <= shared_bytes);

  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    if (!core::holds(arguments.step.predicate)) return;
    const Kernel kernel(arguments, shared);
    Sums sums = {};
    const std::uint32_t inexact = kernel.multiply(sums);
    const bool is_exact = __syncthreads_or(inexact != 0) == 0;
#pragma unroll
    for (int index = 0; index < atoms * groups * 4; ++index) {
      const int atom = index / (groups * 4);
      const int group = index / 4 % groups;
      shared.store(offset_of(simt::warp(), 8 * group + 2 * mma::in_group() + index % 2,
                             atom_rows * atom + index % 4 / 2 * 8 + mma::group()),
                   sums[atom][group][index % 4]);
    }
    simt::barrier();
    const Element output = is_exact && !arguments.finishes_in_double
                               ? arguments.step.epilogue.d.element
                               : Element::f64;
    if (output == Element::bf16 && kernel.finish_as<Element::bf16>()) return;
    if (output == Element::f32 && kernel.finish_as<Element::f32>()) return;
    if (!is_exact) kernel.repair_columns(inexact);
    kernel.finish_in_double(is_exact);
  }

 private:
  POLYGEMM_DEVICE Kernel(const Arguments& arguments, simt::Shared shared)
      : step_(arguments.step), shared_(shared) {
    const std::uint32_t band = simt::block_index() / arguments.tiles_down;
    corner_ = {band / arguments.tiles_across,
               std::int64_t{simt::block_index() % arguments.tiles_down} * rows,
               std::int64_t{band % arguments.tiles_across} * arguments.cols_per_tile};
    rows_ = static_cast<int>(core::lesser(step_.a.rows - corner_.row, rows));
    cols_ = static_cast<int>(core::lesser(step_.b.rows - corner_.col, arguments.cols_per_tile));
    const core::Position weight_row{corner_.batch, corner_.col, 0};
    activations_ = static_cast<const std::uint8_t*>(step_.a.data) +
                   2 * core::offset_of(step_.a, {corner_.batch, corner_.row, 0});
    weights_ =
        static_cast<const std::uint8_t*>(step_.b.data) + core::offset_of(step_.b, weight_row) / 2;
    scales_ = static_cast<const std::uint8_t*>(step_.b_blocks.data) +
              core::offset_of(step_.b_blocks, weight_row);
  }

  /// The swizzle spreads the chunks that eight lanes read over the banks.
  static POLYGEMM_DEVICE int activation_offset(int row, int chunk) {
    return row * 2 * step_depth + (chunk ^ (chunk / 8 | row % 2 * 2)) * core::chunk_bytes;
  }

  /// A last, partial step of K has a `depth` below the full one.
  template <bool IsCut>
  POLYGEMM_DEVICE void fill(int slot, std::int64_t step, int depth) const {
    constexpr int chunk = core::chunk_bytes;
    const int lane = simt::lane();
    const std::uint32_t to = shared_.address_of(slot);
    copy_rows<chunk, 8, cols, step_depth / 2, IsCut>(
        to + weights_offset + lane * chunk,
        {weights_ + step * (step_depth / 2), step_.b.row_stride / 2, cols_, (depth + 1) / 2},
        lane / 4, lane % 4 * chunk);
    copy_rows<scale_bytes, simt::lanes, cols, scale_bytes, IsCut>(
        to + scales_offset + lane * scale_bytes,
        {scales_ + step * scale_bytes, step_.b_blocks.row_stride, cols_,
         core::ceil_div(depth, step_depth / scale_bytes)},
        lane, 0);
    copy_rows<chunk, 2, rows, 2 * step_depth, IsCut>(
        to + activation_offset(lane / 16, lane % 16),
        {activations_ + step * 2 * step_depth, 2 * step_.a.row_stride, rows_, 2 * depth}, lane / 16,
        lane % 16 * chunk);
  }

  /// Returns a bit for each group of eight weight rows. It is set if the lane's row of that group
  /// had a weight out of the range that the loop can widen exactly.
  POLYGEMM_DEVICE std::uint32_t multiply(Sums& sums) const {
    const int warp = simt::same_in_warp(simt::warp());
    const auto step_count = static_cast<int>(core::ceil_div(step_.a.cols, step_depth));
    const auto slot_of = [&](int step) {
      return (2 * warp + (step + warps) / warps % 2) * step_bytes;
    };
    std::uint32_t inexact = 0;
    // The first iteration only fills a slot, so that the code for filling appears once.
#pragma unroll 1
    for (int step = warp - warps; step < step_count; step += warps) {
      __syncwarp();
      const int next = step + warps;
      const int depth = static_cast<int>(step_.a.cols) - next * step_depth;
      if (depth >= step_depth) {
        fill<false>(slot_of(next), next, depth);
      } else if (depth > 0) {
        fill<true>(slot_of(next), next, depth);
      }
      end_copy_group();
      if (step < 0) continue;
      wait_for_copy_groups<1>();
      const int slot = slot_of(step);
      Pairs pairs;
      read_activations(slot, pairs);
      std::uint32_t oddity = 0;
      Weights<encoding> coming[] = {read_weights(slot, 0), read_weights(slot, 1)};
#pragma unroll
      for (int atom = 0; atom < atoms; ++atom) {
        if (atom > 0 && atom * atom_rows >= cols_) break;
        const Weights<encoding> halves[] = {coming[0], coming[1]};
        if (atom + 1 < atoms) {
          coming[0] = read_weights(slot, 2 * atom + 2);
          coming[1] = read_weights(slot, 2 * atom + 3);
        }
        oddity = max(oddity, max(halves[0].oddity(), halves[1].oddity()));
        multiply_atom(halves, pairs, sums[atom]);
      }
      if (oddity <= Weights<encoding>::usual) continue;
#pragma unroll 1
      for (int eighth = 0; 8 * eighth + mma::group() < cols_; ++eighth)
        inexact |= (read_weights(slot, eighth).is_inexact() ? 1U : 0U) << eighth;
    }
    return inexact;
  }

  POLYGEMM_DEVICE void read_activations(int slot, Pairs& pairs) const {
#pragma unroll
    for (int index = 0; index < groups * 4; ++index) {
      const int offset =
          activation_offset(index / 4 * 8 + mma::group(), 4 * mma::in_group() + index % 4);
      pair_up(shared_.load<uint4>(slot + offset), pairs[index / 4][index % 4]);
    }
  }

  /// `eighth` counts groups of eight weight rows.
  [[nodiscard]] POLYGEMM_DEVICE Weights<encoding> read_weights(int slot, int eighth) const {
    using Codes = core::CodeOfSize<scale_bytes / 4>;
    const int own = eighth * simt::lanes + simt::lane();
    return {shared_.load<simt::Chunk>(slot + weights_offset + own * core::chunk_bytes),
            shared_.load<Codes>(slot + scales_offset + own * static_cast<int>(sizeof(Codes)))};
  }

  static POLYGEMM_DEVICE void multiply_atom(const Weights<encoding> (&halves)[2],
                                            const Pairs& pairs, float (&sums)[groups][4]) {
#pragma unroll
    for (int turn = 0; turn < 8; ++turn) {
      const int word = turn / 2;
      std::uint32_t fragment[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) fragment[i] = halves[i % 2].pair(word, turn % 2 * 2 + i / 2);
#pragma unroll
      for (int group = 0; group < groups; ++group) {
        mma::mma_16x8<Element::bf16, Element::bf16>(sums[group], fragment,
                                                    pairs[group][word] + turn % 2 * 2);
      }
    }
  }

  static POLYGEMM_DEVICE int offset_of(int warp, int row, int col) {
    return ((warp * rows + row) * row_floats + col) * static_cast<int>(sizeof(float));
  }

  [[nodiscard]] POLYGEMM_DEVICE float sum_at(int row, int col) const {
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < warps; ++warp) sum += shared_.load<float>(offset_of(warp, row, col));
    return sum * (1 << lowered_bits);
  }

  /// A thread stores one column, in every `rows_at_once`th row.
  static constexpr int rows_at_once = threads / cols;
  static constexpr int turns = core::ceil_div(rows, rows_at_once);
  static POLYGEMM_DEVICE int own_row() { return simt::thread_index() / cols; }
  static POLYGEMM_DEVICE int own_col() { return simt::thread_index() % cols; }

  /// Returns false, having stored nothing, if one of the thread's factors is out of range.
  template <Element E>
  [[nodiscard]] POLYGEMM_DEVICE bool finish_as() const {
    const core::Epilogue& epilogue = step_.epilogue;
    const warp::ElementEpilogue<E> element_epilogue{epilogue};
    if (own_col() >= cols_) return true;
    const auto position = [&](int turn) {
      return core::Position{corner_.batch,
                            corner_.row + min(own_row() + turn * rows_at_once, rows_ - 1),
                            corner_.col + own_col()};
    };
    const float col_scale = core::scale_of(epilogue.b_scales, corner_.batch, position(0).col);
    float factors[turns];
    bool usable = true;
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      factors[turn] = element_epilogue.factor_of(
          core::scale_of(epilogue.a_scales, corner_.batch, position(turn).row), col_scale);
      usable &= element_epilogue.is_usable(factors[turn]);
    }
    if (!usable) return false;
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      const int row = own_row() + turn * rows_at_once;
      if (row >= rows_) break;
      element_epilogue.finish(position(turn), sum_at(row, own_col()), factors[turn]);
    }
    return true;
  }

  [[nodiscard]] POLYGEMM_DEVICE bool is_marked(int col) const {
    return shared_.load<std::uint8_t>(marks_offset + col) != 0;
  }

  /// Marks the columns that some lane found `inexact`, and finishes them. A warp takes an element.
  POLYGEMM_DEVICE void repair_columns(std::uint32_t inexact) const {
    if (simt::thread_index() < cols) shared_.store(marks_offset + own_col(), std::uint8_t{0});
    simt::barrier();
#pragma unroll 1
    for (int col = mma::group(); inexact != 0; inexact >>= 1, col += 8) {
      if (inexact % 2 != 0) shared_.store(marks_offset + col, std::uint8_t{1});
    }
    simt::barrier();
    int element = 0;
#pragma unroll 1
    for (int col = 0; col < cols_; ++col) {
#pragma unroll 1
      for (int row = 0; row < rows_ && is_marked(col); ++row) {
        if (element++ % warps != simt::warp()) continue;
        const double sum = exact_sum(row, col);
        const core::Position at{corner_.batch, corner_.row + row, corner_.col + col};
        if (simt::lane() == 0)
          core::finish_element(step_.epilogue, at, sum, core::load_c(step_.epilogue, at));
      }
    }
  }

  /// The lanes take runs of eight terms in turn, and all return the total.
  [[nodiscard]] POLYGEMM_DEVICE double exact_sum(int row, int col) const {
    constexpr int run = 8;
    const std::uint8_t* const activations = activations_ + 2 * row * step_.a.row_stride;
    const std::uint8_t* const weights = weights_ + col * step_.b.row_stride / 2;
    const std::uint8_t* const scales = scales_ + col * step_.b_blocks.row_stride;
    const auto depth = static_cast<int>(step_.a.cols);
    double sum = 0;
#pragma unroll 1
    for (int first = simt::lane() * run; first < depth; first += simt::lanes * run) {
      const double scale = detail::decode_scale(encoding, scales[first / block_depth]);
#pragma unroll
      for (int i = 0; i < run; ++i) {
        // No load waits on a branch, so a term beyond K loads the last one, and is then left out.
        const int k = min(first + i, depth - 1);
        const double activation =
            detail::decode(Element::bf16, core::load_global<std::uint16_t>(activations, k));
        const double next = fma(activation, e2m1_value(weights[k / 2] >> k % 2 * 4) * scale, sum);
        sum = first + i < depth ? next : sum;
      }
    }
    for (int distance = simt::lanes / 2; distance > 0; distance /= 2)
      sum += __shfl_xor_sync(~0U, sum, distance);
    return sum;
  }

  POLYGEMM_DEVICE void finish_in_double(bool is_exact) const {
    if (own_col() >= cols_ || (!is_exact && is_marked(own_col()))) return;
#pragma unroll 1
    for (int row = own_row(); row < rows_; row += rows_at_once) {
      const core::Position at{corner_.batch, corner_.row + row, corner_.col + own_col()};
      core::finish_element(step_.epilogue, at, sum_at(row, own_col()),
                           core::load_c(step_.epilogue, at));
    }
  }

  const core::MultiplyStep& step_;
  simt::Shared shared_;
  core::Position corner_;
  int rows_;
  int cols_;
  const std::uint8_t* activations_;
  const std::uint8_t* weights_;
  const std::uint8_t* scales_;
};

}  // namespace polygemm::skinny
