// The epilogue of one warp, which waits for no other.
//
// The instruction computes the transpose of D. With g = lane / 4 and t = lane % 4, sum i lies in
// row 8 (i / 4) + 2 t + i % 2 of the tile, and in column 2 g + (i / 2) % 2 of the warp's sixteen.
// So a lane has pairs of neighbours, and eight lanes fill a sector of BF16.
#pragma once

#include <cstdint>

#include "backends/common/warp/fused_epilogue.hpp"
#include "backends/cuda/weights/factors.cuh"
#include "backends/cuda/weights/ring.cuh"
#include "backends/cuda/wgmma/output.cuh"
#include "core/steps/portable/source.hpp"

namespace polygemm::weights {

template <class C>
class WarpFinish {
  static constexpr int count = C::rows / 2;
  static constexpr int pairs = count / 2;
  static constexpr float gain = 1 << C::lowered_bits;

 public:
  using Sums = std::uint32_t[count];

  /// `corner` is where the warp's columns start in D. This starts the loads of scales and biases.
  __device__ __forceinline__ WarpFinish(const Arguments& arguments, wgmma::Corner corner)
      : arguments_(arguments),
        epilogue_(arguments.epilogue),
        corner_(corner),
        rows_(min(static_cast<int>(epilogue_.d.rows) - corner.row, C::rows)),
        cols_(static_cast<int>(epilogue_.d.cols) - corner.col),
        lane_(static_cast<int>(wgmma::fresh_lane())),
        first_row_scale_(core::scale_of(epilogue_.a_scales, corner.batch, corner.row)) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int col = corner.col + min(own_col() + half, cols_ - 1);
      col_scales_[half] = core::scale_of(epilogue_.b_scales, corner.batch, col);
      col_biases_[half] = common::bias_code_at(arguments.post_ops.col_bias, corner.batch, col);
    }
  }

  __device__ __forceinline__ void finish(const Sums& sums) const {
    if (cols_ <= 0) return;
    std::uint32_t repaired = 0;
    if constexpr (C::folds) repaired = repair_columns(sums);
    const float factors[] = {
        Fast<Element::f32>{epilogue_}.factor_of(first_row_scale_, col_scales_[0]),
        Fast<Element::f32>{epilogue_}.factor_of(first_row_scale_, col_scales_[1])};
    const bool are_pairs =
        arguments_.stores_pairs && repaired == 0 &&
        __all_sync(~0U, core::is_normal(factors[0]) && core::is_normal(factors[1]));
    const bool is_bf16 = epilogue_.d.element == Element::bf16;
    if (are_pairs && epilogue_.beta == 0 && !arguments_.has_more_than_col_bias) {
      is_bf16 ? store_plainly<Element::bf16>(sums, factors)
              : store_plainly<Element::f32>(sums, factors);
    } else if (arguments_.has_post_ops && repaired == 0) {
      finish_with_post_ops(sums);
    } else {
      for_each_pair(sums, [&](int row, float (&pair)[2]) {
        if (!are_pairs) return store_each(row, pair, repaired);
        if (!is_inside(row)) return;
        is_bf16 ? store_with_c<Element::bf16>(row, pair, factors)
                : store_with_c<Element::f32>(row, pair, factors);
      });
    }
  }

 private:
  template <Element E>
  using Fast = warp::ElementEpilogue<E>;

  __device__ int own_col() const { return lane_ / 4 * 2; }
  __device__ int row_of(int pair) const { return pair / 2 * 8 + lane_ % 4 * 2 + pair % 2; }
  /// No loop may be taken by only some lanes, or the main loop would not get uniform registers.
  __device__ bool is_inside(int row) const { return row < (own_col() < cols_ ? rows_ : 0); }
  static __device__ int first_sum_of(int pair) { return pair / 2 * 4 + pair % 2; }

  __device__ core::Position position_of(int row, int col) const {
    return {corner_.batch, corner_.row + row, corner_.col + col};
  }

  /// The usual case, unrolled: there is no C, and no post-op but a bias for each column.
  template <Element E>
  __device__ __forceinline__ void store_plainly(const Sums& sums, const float (&factors)[2]) const {
    const ConstMatrix& bias = arguments_.post_ops.col_bias;
    const auto bias_of = [&](int half) {
      return bias.cols == 0 ? -0.0F : common::widened(bias.element, col_biases_[half]);
    };
    const float biases[] = {bias_of(0), bias_of(1)};
    const std::int64_t stride = epilogue_.d.row_stride;
    auto* to = Fast<E>{epilogue_}.d_at(position_of(row_of(0), own_col()));
#pragma unroll
    for (int pair = 0; pair < pairs; to += (pair++ % 2 == 0 ? 1 : 7) * stride) {
      const auto value_of = [&](int half) {
        return fmaf(factors[half], __uint_as_float(sums[first_sum_of(pair) + 2 * half]) * gain,
                    biases[half]);
      };
      if (pair % 8 == 0 && 4 * pair >= rows_) return;
      if (!is_inside(row_of(pair))) continue;
      if constexpr (E == Element::bf16) {
        core::store_global(to, 0, simt::to_half_pair<false>(value_of(0), value_of(1)));
      } else {
        core::store_global(to, 0, float2{value_of(0), value_of(1)});
      }
    }
  }

  /// Its loop is rolled, so that each long routine is inlined once.
  template <class Use>
  __device__ __forceinline__ void for_each_pair(const Sums& sums, const Use& use) const {
#pragma unroll 1
    for (int index = 0; index / 2 * 8 < rows_; ++index) {
      float pair[2];
      wgmma::with_constant<0, pairs, 1>(index, [&](int known) {
      // An opaque move keeps the compiler from selecting among all the registers.
#pragma unroll
        for (int half = 0; half < 2; ++half)
          asm volatile("mov.b32 %0, %1;"
                       : "=f"(pair[half])
                       : "r"(sums[first_sum_of(known) + 2 * half]));
      });
      for (float& sum : pair) sum *= gain;
      use(row_of(index), pair);
    }
  }

  __device__ __forceinline__ void finish_with_post_ops(const Sums& sums) const {
    const int col = own_col() < cols_ ? own_col() : 0;
    warp::FusedEpilogue<2> fused(epilogue_, arguments_.post_ops, corner_.batch, corner_.col + col,
                                 cols_ - col, arguments_.stores_pairs);
    const auto load = [&](int row) { return fused.load(corner_.row + min(row, rows_ - 1)); };
    auto next = load(row_of(0));
    for_each_pair(sums, [&](int row, const float (&pair)[2]) {
      const auto own = next;
      next = load(row + (row % 2 == 0 ? 1 : 7));
      if (is_inside(row)) fused.finish(own, pair);
    });
    fused.raise_amax();
  }

  template <Element E>
  __device__ __forceinline__ void store_with_c(int row, const float (&pair)[2],
                                               const float (&factors)[2]) const {
    using Codes = warp::Vector<typename Fast<E>::Code, 2>;
    const Fast<E> fast{epilogue_};
    const core::Position at = position_of(row, own_col());
    const auto c = core::load_global<Codes>(fast.c_at(at), 0);
    core::store_global(fast.d_at(at), 0,
                       Codes{fast.code_of(pair[0], factors[0], c.items[0]),
                             fast.code_of(pair[1], factors[1], c.items[1])});
  }

  /// For any layout, element and factors.
  __device__ __forceinline__ void store_each(int row, const float (&pair)[2],
                                             std::uint32_t repaired) const {
#pragma unroll 1
    for (int half = 0; half < 2; ++half) {
      const int col = own_col() + half;
      if (row < rows_ && col < cols_ && (repaired >> col & 1) == 0)
        store_one(position_of(row, col), half == 0 ? pair[0] : pair[1]);
    }
  }

  __device__ __forceinline__ void store_one(core::Position at, float sum) const {
    const float factor = Fast<Element::f32>{epilogue_}.factor_of(
        core::scale_of(epilogue_.a_scales, at.batch, at.row),
        core::scale_of(epilogue_.b_scales, at.batch, at.col));
    if (arguments_.finishes_in_double || arguments_.has_post_ops || !core::is_normal(factor)) {
      warp::finish_exact_sum(epilogue_, arguments_.post_ops, at, sum);
    } else if (epilogue_.d.element == Element::bf16) {
      Fast<Element::bf16>{epilogue_}.finish(at, sum, factor);
    } else {
      Fast<Element::f32>{epilogue_}.finish(at, sum, factor);
    }
  }

  /// The main loop leaves NaN in the first row of a column that it could not widen exactly, which
  /// survives the adding of stream-K's parts. Such a column is finished here, in double, if it does
  /// have an odd scale. Returns a bit for each of those.
  __device__ __forceinline__ std::uint32_t repair_columns(const Sums& sums) const {
    std::uint32_t suspects = 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int col = own_col() + half;
      if (isnan(__uint_as_float(sums[2 * half])) && lane_ % 4 == 0 && col < cols_)
        suspects |= 1U << col;
    }
    std::uint32_t repaired = 0;
#pragma unroll 1
    for (suspects = __reduce_or_sync(~0U, suspects); __builtin_expect(suspects != 0, 0);
         suspects &= suspects - 1) {
      const int col = __ffs(static_cast<int>(suspects)) - 1;
      if (repairs(col)) repaired |= 1U << col;
    }
    return repaired;
  }

  __device__ __forceinline__ bool repairs(int col) const {
    const core::SplitK& split_k = arguments_.split_k;
    const auto [batch, first] = split_k.of_matrix(corner_.batch);
    int depth = static_cast<int>(arguments_.weights.cols) - first;
    if (split_k.count > 1) depth = min(depth, split_k.depth);
    const auto* const scales =
        static_cast<const std::uint8_t*>(arguments_.scales.data) +
        core::offset_of(arguments_.scales, {batch, corner_.col + col, first / C::block_depth});
    bool is_odd = false;
#pragma unroll 1
    for (int block = lane_; block * C::block_depth < depth; block += 32)
      is_odd |= Factors<C>::is_odd(scales[block]);
    if (__any_sync(~0U, is_odd) == 0) return false;
    const auto* const weights =
        static_cast<const std::uint8_t*>(arguments_.weights.data) +
        core::offset_of(arguments_.weights, {batch, corner_.col + col, first}) *
            size_bits(C::element) / 8;
#pragma unroll 1
    for (int row = 0; row < rows_; ++row) {
      const auto* const activations =
          static_cast<const std::uint16_t*>(arguments_.activations.data) +
          core::offset_of(arguments_.activations, {batch, corner_.row + row, first});
      double sum = 0;
#pragma unroll 1
      for (int k = lane_; k < depth; k += 32) {
        const std::uint32_t code =
            size_bits(C::element) == 4 ? weights[k / 2] >> k % 2 * 4 & 15 : weights[k];
        sum = fma(detail::decode(Element::bf16, activations[k]),
                  detail::decode(C::element, code) *
                      detail::decode_scale(C::encoding, scales[k / C::block_depth]),
                  sum);
      }
      for (int distance = 16; distance > 0; distance /= 2)
        sum += __shfl_xor_sync(~0U, sum, distance);
      if (lane_ == 0)
        warp::finish_exact_sum(epilogue_, arguments_.post_ops, position_of(row, col), sum);
    }
    return true;
  }

  const Arguments& arguments_;
  const core::Epilogue& epilogue_;
  wgmma::Corner corner_;
  int rows_;
  int cols_;  ///< From the corner to D's edge.
  int lane_;
  float first_row_scale_;
  float col_scales_[2];
  std::uint32_t col_biases_[2];
};

}  // namespace polygemm::weights
