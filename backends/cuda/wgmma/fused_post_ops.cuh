// Applies a `FusedPostOps` to one warp's scaled accumulators, in their registers. epilogue.cuh
// gives their layout.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#include "backends/cuda/wgmma/output.cuh"
#include "core/steps/portable/activation.hpp"

namespace polygemm::wgmma {

/// Rounds as IEEE does, for a divisor from 1 to 32 and a dividend that is tiny only if the divisor
/// is 1. The compiler's own division makes a call for the other cases, which would serialise the
/// wgmma.
struct InlineDivision {
  static __device__ __forceinline__ float of(float dividend, float divisor) {
    float rough;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(divisor));
    const float inverse = fmaf(rough, fmaf(-divisor, rough, 1), rough);
    const float quotient = __fmul_rn(dividend, inverse);
    return fmaf(fmaf(-divisor, quotient, dividend), inverse, quotient);
  }
};

template <int TileN>
class WarpPostOps {
  static constexpr int count = TileN / 2;
  static constexpr int col_groups = TileN / warp_lanes;
  using Activations = core::Activations<float, InlineDivision>;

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
    const auto load_as = [&](auto code) {
#pragma unroll
      for (int i = 0; i < col_groups; ++i)
        biases_[i] = load<decltype(code)>(own / 4 + 8 * i, own + i * warp_lanes);
    };
    if (post_ops_.bias.data == nullptr) return;
    if (post_ops_.bias.element == Element::f32) return load_as(std::uint32_t{});
    load_as(std::uint16_t{});
  }

  __device__ __forceinline__ void apply(std::uint32_t (&sums)[count]) const {
    add_bias(sums);
    if (post_ops_.activation == Activation::relu) {
#pragma unroll
      for (std::uint32_t& sum : sums) asm("max.NaN.f32 %0, %0, 0f00000000;" : "+r"(sum));
    } else if (post_ops_.activation != Activation::none) {
      activate_smoothly(sums);
    }
    if (post_ops_.amax != nullptr) raise_amax(sums);
  }

  /// The same for one element, counted from the corner.
  __device__ __forceinline__ float applied(float product, int row, int col) const {
    const std::uint32_t bias = post_ops_.bias.data == nullptr ? 0
                               : post_ops_.bias.element == Element::f32
                                   ? load<std::uint32_t>(row, col)
                                   : load<std::uint16_t>(row, col);
    const float value = Activations::of(post_ops_.activation, __fadd_rn(product, widened(bias)));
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

  /// A position beyond D's edge is clamped to the edge.
  template <class Code>
  __device__ __forceinline__ std::uint32_t load(int row, int col) const {
    return core::load_global<Code>(
        post_ops_.bias.data,
        core::offset_of(post_ops_.bias, {corner_.batch, corner_.row + min(row, rows_ - 1),
                                         corner_.col + min(col, cols_ - 1)}));
  }

  /// Adding zero turns a negative zero positive, to match the separate pass, whose total starts
  /// from +0.
  __device__ __forceinline__ float widened(std::uint32_t code) const {
    const Element element = post_ops_.bias.element;
    return __fadd_rn(element == Element::f16
                         ? __half2float(__ushort_as_half(code))
                         : __uint_as_float(element == Element::bf16 ? code << 16 : code),
                     0);
  }

  __device__ __forceinline__ void add_bias(std::uint32_t (&sums)[count]) const {
    if (post_ops_.bias.col_stride == 0) {
      const float of_rows[] = {widened(biases_[0]), widened(biases_[1])};
#pragma unroll
      for (int i = 0; i < count; ++i) add(sums[i], of_rows[i / 2 % 2]);
      return;
    }
    const auto own = static_cast<int>(fresh_lane());
    float of_cols[col_groups];
#pragma unroll
    for (int group = 0; group < col_groups; ++group) of_cols[group] = widened(biases_[group]);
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

  /// Unrolled, this would not fit the instruction cache.
  __device__ __forceinline__ void activate_smoothly(std::uint32_t (&sums)[count]) const {
    constexpr int at_once = 16;
#pragma unroll 1
    for (int first = 0; first < count; first += at_once) {
      std::uint32_t values[at_once];
      with_constant<0, count, at_once>(first, [&](int known) {
#pragma unroll
        for (int i = 0; i < at_once; ++i) copy(values[i], sums[known + i]);
      });
      const auto activate = [&](Activation known) {
#pragma unroll
        for (std::uint32_t& value : values)
          value = __float_as_uint(Activations::of(known, __uint_as_float(value)));
      };
      if (post_ops_.activation == Activation::gelu) {
        activate(Activation::gelu);
      } else if (post_ops_.activation == Activation::silu) {
        activate(Activation::silu);
      } else {
        activate(Activation::gelu_tanh);
      }
      with_constant<0, count, at_once>(first, [&](int known) {
#pragma unroll
        for (int i = 0; i < at_once; ++i) copy(sums[known + i], values[i]);
      });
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
  /// The biases of the lane's two rows, or of columns l, l + 32 and so on.
  std::uint32_t biases_[col_groups] = {};
};

}  // namespace polygemm::wgmma
