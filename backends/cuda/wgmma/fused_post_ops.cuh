// Applies a `FusedPostOps` to one warp's scaled accumulators, in their registers. epilogue.cuh
// gives their layout.
#pragma once

#include <cstdint>

#include "backends/common/fused_terms.hpp"
#include "backends/cuda/wgmma/output.cuh"
#include "core/steps/portable/activation.hpp"

namespace polygemm::wgmma {

struct QuickOperations {
  static __device__ __forceinline__ float positive_part(float x) {
    asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
    return x;
  }

  /// Rounds as IEEE does, for a divisor from 1 to 2 and a dividend that is tiny only if the divisor
  /// is 1. The compiler's own division makes a call for the other cases, which would serialise the
  /// wgmma.
  static __device__ __forceinline__ float quotient(float dividend, float divisor) {
    float rough;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(divisor));
    const float inverse = fmaf(rough, fmaf(-divisor, rough, 1), rough);
    const float estimate = __fmul_rn(dividend, inverse);
    return fmaf(fmaf(-divisor, estimate, dividend), inverse, estimate);
  }
};

template <int TileN>
class WarpPostOps {
  static constexpr int count = TileN / 2;
  static constexpr int col_groups = TileN / warp_lanes;
  using Activations = core::Activations<float, QuickOperations>;

 public:
  /// `corner` is where the warp's rows start in D.
  __device__ WarpPostOps(const Arguments& arguments, Corner corner)
      : post_ops_(arguments.post_ops),
        corner_(corner),
        rows_(static_cast<int>(arguments.epilogue.d.rows) - corner.row),
        cols_(static_cast<int>(arguments.epilogue.d.cols) - corner.col) {}

  /// Only issues the loads. Nothing waits for them before `apply`.
  __device__ __forceinline__ void load_biases() {
    const auto own = static_cast<int>(fresh_lane());
    row_bias_ = row_bias_at(own % strip_rows);
    if (post_ops_.col_bias.cols == 0) return;
#pragma unroll
    for (int i = 0; i < col_groups; ++i) col_biases_[i] = col_bias_at(own + i * warp_lanes);
  }

  __device__ __forceinline__ void apply(std::uint32_t (&sums)[count]) const {
    if (post_ops_.row_bias.cols > 0 || post_ops_.col_bias.cols == 0) add_row_bias(sums);
    if (post_ops_.col_bias.cols > 0) add_col_bias(sums);
    if (post_ops_.activation == Activation::relu) {
#pragma unroll
      for (std::uint32_t& sum : sums) activate(Activation::relu, sum);
    } else if (post_ops_.activation != Activation::none) {
      activate_smoothly(sums);
    }
    if (post_ops_.amax != nullptr) raise_amax(sums);
  }

  /// The same for one element, counted from the corner.
  __device__ __forceinline__ float applied(float product, int row, int col) const {
    const float total = __fadd_rn(__fadd_rn(product, widened(post_ops_.row_bias, row_bias_at(row))),
                                  widened(post_ops_.col_bias, col_bias_at(col)));
    const float value = Activations::of(post_ops_.activation, total);
    if (post_ops_.amax != nullptr) raise_amax_to(magnitude(__float_as_uint(value)));
    return value;
  }

 private:
  static __device__ int row_of(int sum) {
    return static_cast<int>(fresh_lane() / 4) + 8 * (sum / 2 % 2);
  }
  static __device__ std::uint32_t magnitude(std::uint32_t bits) { return bits & 0x7fffffff; }
  static __device__ void add(std::uint32_t& sum, float term) {
    sum = __float_as_uint(__fadd_rn(__uint_as_float(sum), term));
  }

  static __device__ __forceinline__ void activate(Activation known, std::uint32_t& value) {
    value = __float_as_uint(Activations::of(known, __uint_as_float(value)));
  }

  // A position beyond D's edge is clamped to the edge.
  __device__ __forceinline__ std::uint32_t row_bias_at(int row) const {
    return common::bias_code_at(post_ops_.row_bias, corner_.batch,
                                corner_.row + min(row, rows_ - 1));
  }
  __device__ __forceinline__ std::uint32_t col_bias_at(int col) const {
    return common::bias_code_at(post_ops_.col_bias, corner_.batch,
                                corner_.col + min(col, cols_ - 1));
  }

  /// Adding zero turns a negative zero positive, to match the separate pass, whose total starts
  /// from +0. For the same reason a call without biases adds one of zeros.
  static __device__ __forceinline__ float widened(const ConstMatrix& bias, std::uint32_t code) {
    return __fadd_rn(common::widened(bias.element, code), 0);
  }

  __device__ __forceinline__ void add_row_bias(std::uint32_t (&sums)[count]) const {
    const float own = widened(post_ops_.row_bias, row_bias_);
    const float of_rows[] = {__shfl_sync(~0U, own, row_of(0)), __shfl_sync(~0U, own, row_of(2))};
#pragma unroll
    for (int i = 0; i < count; ++i) add(sums[i], of_rows[i / 2 % 2]);
  }

  __device__ __forceinline__ void add_col_bias(std::uint32_t (&sums)[count]) const {
    const auto own = static_cast<int>(fresh_lane());
    float of_cols[col_groups];
#pragma unroll
    for (int group = 0; group < col_groups; ++group)
      of_cols[group] = widened(post_ops_.col_bias, col_biases_[group]);
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if (i % 4 >= 2) continue;
      const int col = 8 * (i / 4) + i % 2;
      const float term =
          __shfl_sync(~0U, of_cols[col / warp_lanes], col % warp_lanes + 2 * (own % 4));
      add(sums[i], term);
      add(sums[i + 2], term);
    }
  }

  /// Unrolled, this would not fit the instruction cache. Each turn puts back the values of the turn
  /// before, and takes out its own.
  __device__ __forceinline__ void activate_smoothly(std::uint32_t (&sums)[count]) const {
    constexpr int at_once = 32;
    std::uint32_t values[at_once] = {};
#pragma unroll 1
    for (int first = 0;; first += at_once) {
      with_constant<0, count + at_once, at_once>(first, [&](int known) {
#pragma unroll
        for (int i = 0; i < at_once; ++i) {
          if (known > 0) copy(sums[known - at_once + i], values[i]);
          if (known < count) copy(values[i], sums[known + i]);
        }
      });
      if (first == count) return;
      const auto activate_all = [&](Activation known) {
#pragma unroll
        for (std::uint32_t& value : values) activate(known, value);
      };
      if (post_ops_.activation == Activation::gelu) {
        activate_all(Activation::gelu);
      } else if (post_ops_.activation == Activation::silu) {
        activate_all(Activation::silu);
      } else {
        activate_all(Activation::gelu_tanh);
      }
    }
  }

  /// An opaque move, which keeps the compiler from turning `with_constant` into a selection among
  /// all the registers.
  static __device__ __forceinline__ void copy(std::uint32_t& to, std::uint32_t from) {
    asm volatile("mov.b32 %0, %1;" : "=r"(to) : "r"(from));
  }

  __device__ __forceinline__ void raise_amax(const std::uint32_t (&sums)[count]) const {
    const int cols_left = cols_ - 2 * static_cast<int>(fresh_lane() % 4);
    std::uint32_t of_rows[2] = {};
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if (8 * (i / 4) + i % 2 < cols_left)
        of_rows[i / 2 % 2] = max(of_rows[i / 2 % 2], magnitude(sums[i]));
    }
    const std::uint32_t largest = __reduce_max_sync(
        ~0U, max(row_of(0) < rows_ ? of_rows[0] : 0, row_of(2) < rows_ ? of_rows[1] : 0));
    if (fresh_lane() == 0) raise_amax_to(largest);
  }

  __device__ __forceinline__ void raise_amax_to(std::uint32_t bits) const {
    asm volatile("red.global.max.u32 [%0], %1;" ::"l"(post_ops_.amax), "r"(bits) : "memory");
  }

  const core::FusedPostOps& post_ops_;
  Corner corner_;
  int rows_;  ///< The rows, and next the columns, from the corner to D's edge.
  int cols_;
  std::uint32_t row_bias_ = 0;  ///< Lane l holds that of row l, modulo the warp's rows.
  std::uint32_t col_biases_[col_groups] = {};  ///< Lane l holds columns l, l + 32 and so on.
};

}  // namespace polygemm::wgmma
