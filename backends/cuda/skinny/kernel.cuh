// The weight-only kernel: a few rows of BF16 activations times narrow weights, at memory speed.
//
// Tile    Rows x Cols over all of K, or one split of it. The warps of a *team* lie side by side.
//         The teams take steps of 128 along K in turn, and their accumulators are added in shared
//         memory, in a fixed order.
// Lanes   The weights are the instruction's 16-row operand, an *atom*. A lane takes 32 consecutive
//         weights of a row, and the same 32 terms of an activation row. Any order of K serves if
//         both share it, so the weights need no special layout.
// Memory  Each team has a ring of slots to itself, [activations] [weights] [scales], and fills the
//         others by `cp.async` while it multiplies one. That pads the end of K with zeros. Rows
//         beyond the edge are never filled, and the sums that they feed are never stored.
// Range   An E8M0 scale can take a weight out of BF16's normal range, or exceed 2^17. A block that
//         meets such a scale computes that column of its tile again, in double.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/common/warp/epilogue.hpp"
#include "backends/cuda/async.cuh"
#include "backends/cuda/mma/atoms.cuh"
#include "backends/cuda/skinny/activations.cuh"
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
  static constexpr Element element = instance.weights.element;
  static constexpr ScaleEncoding encoding = instance.weights.scale;
  static constexpr int block_depth = instance.weights.block.depth;
  static constexpr bool folds = instance.folds();
  static constexpr int lowered_bits = instance.lowered_bits();
  static constexpr int rows = instance.rows;
  static constexpr int cols = instance.cols();
  static constexpr int warp_cols = instance.warp_cols;

  static constexpr int team = instance.team;
  static constexpr int teams = instance.teams;
  static constexpr int slots = instance.slots;
  static constexpr int warps = instance.warps();
  static constexpr int groups = rows / 8;
  static constexpr int atoms = warp_cols / atom_rows;
  static constexpr int row_bytes = instance.row_bytes();
  static constexpr int row_chunks = row_bytes / core::chunk_bytes;
  static constexpr int scale_bytes = instance.scale_bytes();
  static constexpr int scale_turns = core::ceil_div(warp_cols, simt::lanes);
  static constexpr int weights_offset = rows * activation_row_bytes;
  static constexpr int scales_offset = weights_offset + cols * row_bytes;
  static constexpr int step_bytes = instance.step_bytes();
  static constexpr int row_floats =
      cols + 4;  // The padding spreads a warp's stores over the banks.
  /// After the sums, a byte for each column says whether it must be computed again.
  static constexpr int marks_offset = teams * rows * row_floats * sizeof(float);
  using Weights =
      std::conditional_t<folds, FoldedWeights<encoding, lowered_bits>, PlainWeights<element>>;
  using Activations = StepActivations<rows, team>;
  using Sums = float[atoms][groups * 4];

 public:
  using Arguments = skinny::Arguments;
  static constexpr int threads = warps * simt::lanes;
  static constexpr int shared_bytes = instance.shared_bytes();
  static_assert(marks_offset + cols <= shared_bytes && threads % cols == 0);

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
      if (atom * atom_rows >= kernel.own_cols_) break;
      shared.store(
          offset_of(simt::warp() / team, 8 * group + 2 * mma::in_group() + index % 2,
                    kernel.first_col_ + atom_rows * atom + index % 4 / 2 * 8 + mma::group()),
          sums[atom][index % (groups * 4)]);
    }
    simt::barrier();
    if (is_exact && !arguments.finishes_in_double && !kernel.has_post_ops()) {
      const Element output = arguments.step.epilogue.d.element;
      if (output == Element::bf16 && kernel.finish_as<Element::bf16>()) return;
      if (output == Element::f32 && kernel.finish_as<Element::f32>()) return;
    }
    if constexpr (folds) {
      if (!is_exact) kernel.repair_columns(inexact);
    }
    if (kernel.own_col() >= kernel.cols_ || (!is_exact && kernel.is_marked(kernel.own_col())))
      return;
    kernel.has_post_ops() ? kernel.finish_with_post_ops() : kernel.finish_in_double();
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
    each_ = core::ceil_div(cols_, team * atom_rows) * atom_rows;
    first_col_ = simt::same_in_warp(simt::warp()) % team * each_;
    own_cols_ = core::lesser(cols_ - first_col_, each_);
    const core::SplitK::Split split = step_.split_k.of_matrix(corner_.batch);
    depth_ = static_cast<int>(step_.a.cols) - split.first;
    if (step_.split_k.count > 1) depth_ = core::lesser(depth_, step_.split_k.depth);
    const core::Position first_weight{split.batch, corner_.col, split.first};
    activations_ = static_cast<const std::uint8_t*>(step_.a.data) +
                   2 * core::offset_of(step_.a, {split.batch, corner_.row, split.first});
    weights_ = static_cast<const std::uint8_t*>(step_.b.data) +
               core::offset_of(step_.b, first_weight) / (8 / size_bits(element));
    // Its load is over long before the epilogue needs it.
    col_scale_ = core::scale_of(step_.epilogue.b_scales, corner_.batch,
                                corner_.col + min(own_col(), cols_ - 1));
    const core::BlockScales& scales = step_.b_blocks;
    if constexpr (folds) {
      scales_[0] = static_cast<const std::uint8_t*>(scales.data) +
                   core::offset_of(scales, {split.batch, corner_.col, split.first / block_depth});
    } else if (scales.data != nullptr) {
#pragma unroll
      for (int turn = 0; turn < scale_turns; ++turn) {
        const core::Position own{
            split.batch, corner_.col + first_col_ + turn * simt::lanes + simt::lane(), split.first};
        scales_[turn] = static_cast<const std::uint8_t*>(scales.data) +
                        scale_bytes * core::offset_of(scales, core::block_at(scales, own));
      }
    }
  }

  [[nodiscard]] POLYGEMM_DEVICE std::int64_t weights_stride() const {
    return step_.b.row_stride / (8 / size_bits(element));
  }

  /// With rows of eight chunks, a lane reads two, and the swizzle parts those of two rows.
  [[nodiscard]] POLYGEMM_DEVICE int weight_offset(int row, int chunk) const {
    return weights_offset + (first_col_ + row) * row_bytes +
           (row_chunks == 4 ? chunk : chunk ^ row % 2) * core::chunk_bytes;
  }

  /// A last, partial step of K has a `depth` below the full one.
  template <bool IsCut>
  POLYGEMM_DEVICE void fill(int slot, std::int64_t step, int depth) const {
    constexpr int chunk = core::chunk_bytes;
    const int lane = simt::lane();
    const std::uint32_t to = shared_.address_of(slot);
    copy_rows<chunk, simt::lanes / row_chunks, warp_cols, row_bytes, IsCut>(
        to + weight_offset(lane / row_chunks, lane % row_chunks),
        {weights_ + first_col_ * weights_stride() + step * row_bytes, weights_stride(), own_cols_,
         core::ceil_div(depth * size_bits(element), 8)},
        lane / row_chunks, lane % row_chunks * chunk);
    const std::uint32_t scales_to = to + scales_offset + (first_col_ + lane) * scale_bytes;
    const core::BlockScales& scales = step_.b_blocks;
    if constexpr (folds) {
      copy_rows<scale_bytes, simt::lanes, warp_cols, scale_bytes, IsCut>(
          scales_to,
          {scales_[0] + first_col_ * scales.row_stride + step * scale_bytes, scales.row_stride,
           own_cols_, core::ceil_div(depth, block_depth)},
          lane, 0);
    } else if (scales.data != nullptr) {
#pragma unroll
      for (int turn = 0; turn < scale_turns; ++turn) {
        if (turn * simt::lanes + lane < own_cols_)
          copy_whole<scale_bytes>(scales_to + turn * simt::lanes * scale_bytes,
                                  scales_[turn] + step * scales.col_stride * scale_bytes);
      }
    }
    Activations::template fill<IsCut>(
        to, {activations_ + step * activation_row_bytes, 2 * step_.a.row_stride, rows_, 2 * depth});
  }

  static POLYGEMM_DEVICE void wait_for_team(int own_team) {
    if constexpr (team == 1) {
      __syncwarp();
    } else {
      cuda::wait_at_if(true, 1 + own_team, team * simt::lanes);
    }
  }

  /// Returns a bit for each group of eight of the warp's weight rows. It is set if the lane's row
  /// of that group had a weight out of the range that the loop can widen exactly.
  POLYGEMM_DEVICE std::uint32_t multiply(Sums& sums) const {
    constexpr int ahead = (slots - 1) * teams;
    const int own_team = simt::same_in_warp(simt::warp()) / team;
    const int step_count = core::ceil_div(depth_, step_depth);
    const auto slot_of = [&](int step) {
      return (slots * own_team + static_cast<unsigned>(step) / teams % slots) * step_bytes;
    };
    std::uint32_t inexact = 0;
    // The first iterations only fill slots, so that the code for filling appears once.
#pragma unroll 1
    for (int step = own_team - ahead; step < step_count; step += teams) {
      if (step > own_team) wait_for_team(own_team);
      const int next = step + ahead;
      const int depth = depth_ - next * step_depth;
      if (depth >= step_depth) {
        fill<false>(slot_of(next), next, depth);
      } else if (depth > 0) {
        fill<true>(slot_of(next), next, depth);
      }
      end_copy_group();
      if (step < 0) continue;
      wait_for_copy_groups<slots - 1>();
      wait_for_team(own_team);
      inexact |= multiply_step(slot_of(step), sums);
    }
    return inexact;
  }

  POLYGEMM_DEVICE std::uint32_t multiply_step(int slot, Sums& sums) const {
    const Activations activations(shared_, slot);
    [[maybe_unused]] std::uint32_t oddity = 0;
    Weights coming[] = {read_weights(slot, 0), read_weights(slot, 1)};
#pragma unroll
    for (int atom = 0; atom < atoms; ++atom) {
      if (atom > 0 && atom * atom_rows >= each_) break;
      const Weights halves[] = {coming[0], coming[1]};
      if (atom + 1 < atoms) {
        coming[0] = read_weights(slot, 2 * atom + 2);
        coming[1] = read_weights(slot, 2 * atom + 3);
      }
      if constexpr (folds) {
        oddity = max(oddity, max(halves[0].oddity(), halves[1].oddity()));
        activations.template multiply<true>(halves, sums[atom]);
      } else {
        const float scales[] = {read_scale(slot, 2 * atom), read_scale(slot, 2 * atom + 1)};
        float partial[groups * 4] = {};
        activations.template multiply<false>(halves, partial);
#pragma unroll
        for (int index = 0; index < groups * 4; ++index)
          sums[atom][index] = fmaf(partial[index], scales[index % 4 / 2], sums[atom][index]);
      }
    }
    std::uint32_t inexact = 0;
    if constexpr (folds) {
      if (oddity <= Weights::usual) return 0;
#pragma unroll 1
      for (int eighth = 0; 8 * eighth + mma::group() < own_cols_; ++eighth)
        inexact |= (read_weights(slot, eighth).is_inexact() ? 1U : 0U) << eighth;
    }
    return inexact;
  }

  /// `eighth` counts groups of eight weight rows.
  [[nodiscard]] POLYGEMM_DEVICE Weights read_weights(int slot, int eighth) const {
    const auto chunk_at = [&](int index) {
      const int own = weight_offset(mma::group(), mma::in_group() * row_chunks / 4 + index);
      return shared_.load<simt::Chunk>(slot + own + 8 * eighth * row_bytes);
    };
    if constexpr (folds) {
      using Codes = core::CodeOfSize<scale_bytes / 4>;
      const int own = 4 * first_col_ + eighth * simt::lanes + simt::lane();
      return {chunk_at(0), shared_.load<Codes>(slot + scales_offset + own * int{sizeof(Codes)})};
    } else if constexpr (row_chunks == 4) {
      return {{chunk_at(0)}};
    } else {
      return {{chunk_at(0), chunk_at(1)}};
    }
  }

  [[nodiscard]] POLYGEMM_DEVICE float read_scale(int slot, int eighth) const {
    if (step_.b_blocks.data == nullptr) return 1;
    return shared_.load<float>(slot + scales_offset +
                               (first_col_ + 8 * eighth + mma::group()) * scale_bytes);
  }

  static POLYGEMM_DEVICE int offset_of(int own_team, int row, int col) {
    return ((own_team * rows + row) * row_floats + col) * static_cast<int>(sizeof(float));
  }

  [[nodiscard]] POLYGEMM_DEVICE float sum_at(int row, int col) const {
    auto sum = shared_.load<float>(offset_of(0, row, col));
#pragma unroll
    for (int index = 1; index < teams; ++index)
      sum += shared_.load<float>(offset_of(index, row, col));
    return sum * (1 << lowered_bits);
  }

  /// A thread stores one column, in every `rows_at_once`th row. Kept through the main loop, these
  /// would not fit the registers.
  static constexpr int rows_at_once = threads / cols;
  static POLYGEMM_DEVICE int own_row() { return simt::anew(simt::thread_index()) / cols; }
  static POLYGEMM_DEVICE int own_col() { return simt::anew(simt::thread_index()) % cols; }

  [[nodiscard]] POLYGEMM_DEVICE bool has_post_ops() const {
    return step_.post_ops.has_more_than_factors();
  }

  POLYGEMM_DEVICE void finish_with_post_ops() const {
    if (own_row() >= rows_) return;
    const auto first_row = static_cast<int>(corner_.row);
    warp::FusedEpilogue<1> fused(step_.epilogue, step_.post_ops, static_cast<int>(corner_.batch),
                                 static_cast<int>(corner_.col) + own_col(), 1, false);
    auto next = fused.load(first_row + own_row());
#pragma unroll 1
    for (int row = own_row(); row < rows_; row += rows_at_once) {
      const auto own = next;
      if (row + rows_at_once < rows_) next = fused.load(first_row + row + rows_at_once);
      const float sums[] = {sum_at(row, own_col())};
      fused.finish(own, sums);
    }
    fused.raise_amax();
  }

  /// Returns false, having stored nothing, if one of the thread's factors is out of range.
  template <Element E>
  [[nodiscard]] POLYGEMM_DEVICE bool finish_as() const {
    const core::Epilogue& epilogue = step_.epilogue;
    const warp::ElementEpilogue<E> element_epilogue{epilogue};
    if (own_col() >= cols_) return true;
    const auto factor_at = [&](int row) {
      return element_epilogue.factor_of(
          core::scale_of(epilogue.a_scales, corner_.batch, corner_.row + min(row, rows_ - 1)),
          col_scale_);
    };
    const bool has_one_factor = epilogue.a_scales.row_stride == 0;
    const float first_factor = factor_at(own_row());
    bool usable = element_epilogue.is_usable(first_factor);
#pragma unroll 1
    for (int row = own_row() + rows_at_once; row < rows && !has_one_factor; row += rows_at_once)
      usable &= element_epilogue.is_usable(factor_at(row));
    if (!usable) return false;
    const core::Position first{corner_.batch, corner_.row + own_row(), corner_.col + own_col()};
    const auto* c = element_epilogue.c_at(first);
    auto* d = element_epilogue.d_at(first);
#pragma unroll 4
    for (int row = own_row(); row < rows_; row += rows_at_once) {
      element_epilogue.finish(c, d, sum_at(row, own_col()),
                              has_one_factor ? first_factor : factor_at(row));
      c += rows_at_once * epilogue.c.row_stride;
      d += rows_at_once * epilogue.d.row_stride;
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
    for (int col = first_col_ + mma::group(); inexact != 0; inexact >>= 1, col += 8) {
      if (inexact % 2 != 0) shared_.store(marks_offset + col, std::uint8_t{1});
    }
    simt::barrier();
    int marked = 0;
#pragma unroll 1
    for (int col = 0; col < cols_; ++col) {
#pragma unroll 1
      for (int row = 0; row < rows_ && is_marked(col); ++row) {
        if (marked++ % warps != simt::warp()) continue;
        const double sum = exact_sum(row, col);
        const core::Position at{corner_.batch, corner_.row + row, corner_.col + col};
        if (simt::lane() == 0) warp::finish_exact_sum(step_.epilogue, step_.post_ops, at, sum);
      }
    }
  }

  /// The lanes take runs of eight terms in turn, and all return the total.
  [[nodiscard]] POLYGEMM_DEVICE double exact_sum(int row, int col) const {
    constexpr int run = 8;
    const std::uint8_t* const activations = activations_ + 2 * row * step_.a.row_stride;
    const std::uint8_t* const weights = weights_ + col * weights_stride();
    const std::uint8_t* const scales = scales_[0] + col * step_.b_blocks.row_stride;
    double sum = 0;
#pragma unroll 1
    for (int first = simt::lane() * run; first < depth_; first += simt::lanes * run) {
      const double scale = detail::decode_scale(encoding, scales[first / block_depth]);
#pragma unroll
      for (int i = 0; i < run; ++i) {
        // No load waits on a branch, so a term beyond K loads the last one, and is then left out.
        const int k = min(first + i, depth_ - 1);
        const double activation =
            detail::decode(Element::bf16, core::load_global<std::uint16_t>(activations, k));
        const double next = fma(activation, e2m1_value(weights[k / 2] >> k % 2 * 4) * scale, sum);
        sum = first + i < depth_ ? next : sum;
      }
    }
    for (int distance = simt::lanes / 2; distance > 0; distance /= 2)
      sum += __shfl_xor_sync(~0U, sum, distance);
    return sum;
  }

  POLYGEMM_DEVICE void finish_in_double() const {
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
  int each_;       ///< The most columns that a warp has.
  int first_col_;  ///< This and the next are the warp's. It may have no columns.
  int own_cols_;
  int depth_;
  float col_scale_;
  const std::uint8_t* activations_;
  const std::uint8_t* weights_;
  /// Those of the tile if they are folded, and otherwise those that the lane copies.
  const std::uint8_t* scales_[scale_turns] = {};
};

}  // namespace polygemm::skinny
