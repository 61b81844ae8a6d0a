// The slow path of the Hopper epilogue, for a D that TMA cannot store or factors that FP32 cannot
// apply. A warp's accumulators pass through a strip of shared memory, 32 columns at a time, and its
// lanes then store adjacent elements of D.
//
// It is written as rolled loops, so that each long routine is inlined once. A real call would make
// the compiler serialise the kernel's wgmma.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "backends/cuda/simt.cuh"
#include "backends/cuda/wgmma/fused_post_ops.cuh"
#include "backends/cuda/wgmma/output.cuh"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::wgmma {

template <Element E>
using CodeOf = core::CodeOfSize<size_bytes(E)>;

/// Calls `use` with D's element as a template argument. D must not be f64.
template <bool MayBeInteger, class Use>
__device__ __forceinline__ void with_output_element(const Arguments& arguments, const Use& use) {
  const Element element = arguments.epilogue.d.element;
  if (element == Element::bf16) return use.template operator()<Element::bf16>();
  if (element == Element::f16) return use.template operator()<Element::f16>();
  if constexpr (MayBeInteger) {
    if (element == Element::i32) return use.template operator()<Element::i32>();
  }
  use.template operator()<Element::f32>();
}

/// `value` is in FP32, unless D is of integers.
template <Element E>
__device__ __forceinline__ std::uint32_t plus_beta_times(const Arguments& arguments,
                                                         std::uint32_t value, CodeOf<E> c) {
  if constexpr (E == Element::i32) {
    return value + arguments.wrapped_beta * c;
  } else {
    const float wide = E == Element::f16
                           ? simt::from_f16(c)
                           : __uint_as_float(E == Element::bf16 ? std::uint32_t{c} << 16 : c);
    return __float_as_uint(fmaf(arguments.beta, wide, __uint_as_float(value)));
  }
}

template <Element E>
__device__ __forceinline__ CodeOf<E> narrowed(std::uint32_t value) {
  if constexpr (E == Element::f16) return simt::to_f16(__uint_as_float(value));
  if constexpr (E == Element::bf16) return simt::to_bf16(__uint_as_float(value));
  return static_cast<CodeOf<E>>(value);
}

template <int TileN, Family F, bool Fused>
class WarpColumns {
  using Sum = std::conditional_t<takes_integers(F), int, float>;

 public:
  /// `corner` is where the warp's rows start in D.
  __device__ WarpColumns(const Arguments& arguments, Corner corner,
                         const WarpPostOps<TileN>& post_ops)
      : arguments_(arguments),
        corner_(corner),
        post_ops_(post_ops),
        height_(min(strip_rows, static_cast<int>(arguments.epilogue.d.rows) - corner.row)) {}

  /// The sums are scaled already, unless they are to be finished `in_double`.
  template <class Output>
  __device__ __forceinline__ void finish(const std::uint32_t (&sums)[TileN / 2],
                                         const Output& output, bool in_double) const {
    const int width = min(TileN, static_cast<int>(arguments_.epilogue.d.cols) - corner_.col);
    output.wait_until_idle();
#pragma unroll 1
    for (int first = 0; first < width; first += warp_lanes) {
      __syncwarp();
      with_constant<0, TileN, warp_lanes>(first, [&](int known) {
        StripWords words;
#pragma unroll
        for (int i = 0; i < strip_words; ++i) words[i] = sums[known / 2 + i];
        output.template fill_strip<std::uint32_t>(words);
      });
      __syncwarp();
      if (!in_double) {
        with_output_element<takes_integers(F)>(arguments_, [&]<Element E>() {
          store_strip<E>(corner_.col + first, width - first, output);
        });
      } else {
        finish_in_double(corner_.col + first + lane(), output);
      }
    }
    __syncwarp();
  }

 private:
  /// A kernel that cannot choose which operand comes first may find that D runs down its columns.
  /// Each half of the warp then stores a column, so that it fills a sector.
  template <Element E, class Output>
  __device__ __forceinline__ void store_strip(int first_col, int width,
                                              const Output& output) const {
    using Code = CodeOf<E>;
    constexpr int at_once = 8;
    const ConstMatrix& c = arguments_.epilogue.c;
    const Matrix& d = arguments_.epilogue.d;
    const bool is_turned = is_sparse(F) && d.row_stride == 1;
    const auto own = static_cast<int>(fresh_lane());
    const int row = is_turned ? own % strip_rows : 0;
    const int col = is_turned ? own / strip_rows : own;
    if (row >= height_ || col >= width) return;
    const int down = is_turned ? 0 : 1;
    const int across = is_turned ? 2 : 0;
    const int count = is_turned ? (min(width, warp_lanes) - col + 1) / 2 : height_;
    const core::Position start{corner_.batch, corner_.row + row, first_col + col};
    const Code* from = static_cast<const Code*>(c.data) + core::offset_of(c, start);
    Code* to = static_cast<Code*>(d.data) + core::offset_of(d, start);
#pragma unroll 1
    for (int done = 0; done < count; done += at_once) {
      // All loads come first, because the compiler would move none above a store.
      std::uint32_t values[at_once];
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        values[i] = output.template read_strip<std::uint32_t>(row + (done + i) * down,
                                                              col + (done + i) * across);
      }
      if (!Fused && arguments_.loads_c) {
#pragma unroll
        for (int i = 0; i < at_once; ++i, from += down * c.row_stride + across)
          values[i] = plus_beta_times<E>(arguments_, values[i], done + i < count ? *from : 0);
      }
#pragma unroll
      for (int i = 0; i < at_once; ++i, to += down * d.row_stride + across * d.col_stride) {
        if (done + i < count) *to = narrowed<E>(values[i]);
      }
    }
  }

  template <class Output>
  __device__ __forceinline__ void finish_in_double(int col, const Output& output) const {
    const core::Epilogue& epilogue = arguments_.epilogue;
    if (!Fused && epilogue.d.element == Element::f64 &&
        (epilogue.beta == 0 || epilogue.c.element == Element::f64))
      return finish_doubles(col, output);
    if (col >= epilogue.d.cols) return;
#pragma unroll 1
    for (int row = 0; row < height_; ++row) {
      const core::Position at{corner_.batch, corner_.row + row, col};
      const Sum sum = output.template read_strip<Sum>(row, lane());
      if constexpr (Fused) {
        const auto product = static_cast<float>(core::finished(
            epilogue, core::scale_at(epilogue, at), sum, core::load_c(epilogue, at)));
        const float value = post_ops_.applied(product, row, col - corner_.col);
        with_output_element<false>(arguments_, [&]<Element E>() {
          core::store_global(epilogue.d.data, core::offset_of(epilogue.d, at),
                             narrowed<E>(__float_as_uint(value)));
        });
      } else {
        core::finish_element(epilogue, at, sum, core::load_c(epilogue, at));
      }
    }
  }

  /// The same for matrices of doubles, with several loads of C in flight.
  template <class Output>
  __device__ __forceinline__ void finish_doubles(int col, const Output& output) const {
    constexpr int at_once = strip_rows / 2;
    const core::Epilogue& epilogue = arguments_.epilogue;
    const core::Position start{corner_.batch, corner_.row, col};
    const auto* from =
        static_cast<const double*>(epilogue.c.data) + core::offset_of(epilogue.c, start);
    auto* to = static_cast<double*>(epilogue.d.data) + core::offset_of(epilogue.d, start);
    const int cols = static_cast<int>(epilogue.d.cols);
    const int height = col < cols ? height_ : 0;
    // Lane l holds the scale of row l.
    const float row_scale =
        core::scale_of(epilogue.a_scales, corner_.batch, corner_.row + min(lane(), height_ - 1));
    const double col_scale = core::scale_of(epilogue.b_scales, corner_.batch, min(col, cols - 1));
#pragma unroll 1
    for (int first = 0; first < height_; first += at_once) {
      double c[at_once] = {};
#pragma unroll
      for (int i = 0; i < at_once; ++i, from += epilogue.c.row_stride) {
        if (epilogue.beta != 0 && first + i < height) c[i] = *from;
      }
#pragma unroll
      for (int i = 0; i < at_once; ++i, to += epilogue.d.row_stride) {
        const double scale = __shfl_sync(~0U, row_scale, first + i) * col_scale;
        const Sum sum = output.template read_strip<Sum>(first + i, lane());
        if (first + i < height) *to = core::finished(epilogue, scale, sum, c[i]);
      }
    }
  }

  const Arguments& arguments_;
  Corner corner_;
  const WarpPostOps<TileN>& post_ops_;
  int height_;
};

}  // namespace polygemm::wgmma
