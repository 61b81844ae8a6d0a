// The Hopper epilogue. Each warp finishes its own 16 rows and waits for no other.
//
// Sum i of lane l lies in row l / 4 + 8 ((i / 2) % 2) and column 8 (i / 4) + 2 (l % 4) + i % 2.
// The sums are scaled and joined by C in their registers, then leave through the warp's two strips
// of shared memory, by TMA if D's layout allows and by coalesced stores if not. The rest (an f64
// matrix, a C without contiguous rows, factors outside FP32's normal range) takes
// the shared double-precision epilogue.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "backends/common/epilogue.hpp"
#include "backends/cuda/wgmma/arguments.hpp"
#include "backends/cuda/wgmma/async.cuh"

namespace polygemm::wgmma {

template <Element E>
using CodeOf = std::conditional_t<size_bytes(E) == 2, std::uint16_t, std::uint32_t>;

template <Element E>
__device__ __forceinline__ float widen(CodeOf<E> code) {
  if constexpr (E == Element::f16) return __half2float(__ushort_as_half(code));
  return __uint_as_float(E == Element::bf16 ? std::uint32_t{code} << 16 : code);
}

template <Element E>
__device__ __forceinline__ std::uint32_t narrow_pair(std::uint32_t low, std::uint32_t high) {
  const float2 pair{__uint_as_float(low), __uint_as_float(high)};
  if constexpr (E == Element::f16) return detail::bit_cast<std::uint32_t>(__float22half2_rn(pair));
  return detail::bit_cast<std::uint32_t>(__float22bfloat162_rn(pair));
}

__device__ __forceinline__ bool is_normal(float value) {
  return fabsf(value) >= 0x1p-126F && fabsf(value) <= 0x1.fffffep127F;
}

template <int TileN, bool IntegerSums>
class WarpEpilogue {
 public:
  using Sums = std::uint32_t[TileN / 2];

  __device__ WarpEpilogue(const Arguments& arguments, SharedAddress strips)
      : arguments_(arguments), strips_(strips), lane_(static_cast<int>(threadIdx.x % warp_lanes)) {}

  /// Called before the tile's products, so that the scales arrive while those run.
  __device__ __forceinline__ void begin_tile(int batch, int row, int col) {
    batch_ = batch;
    row_ = row;
    col_ = col;
    const core::Epilogue& epilogue = arguments_.epilogue;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      row_scales_[half] = common::scale_of(epilogue.a_scales, batch, clamped_row(half));
    }
#pragma unroll
    for (int group = 0; group < col_groups; ++group) {
      const int own_col = min(col + group * warp_lanes + lane_, cols() - 1);
      col_scales_[group] = common::scale_of(epilogue.b_scales, batch, own_col);
    }
  }

  __device__ __forceinline__ void finish_tile(const Sums& sums) {
    if (row_ >= rows()) return;
    if (arguments_.finishes_in_double || !factors_are_normal()) return finish_in_double(sums);
    const Element output = arguments_.epilogue.d.element;
#pragma unroll
    for (int offset = 0; offset < TileN; offset += slice_cols) {
      const int col = col_ + offset;
      if (col >= cols()) break;
      Slice slice;
#pragma unroll
      for (int i = 0; i < slice_count; ++i) slice[i] = sums[offset / 2 + i];
      if (IntegerSums && output == Element::i32) {
        scale_wrapping(slice, col);
      } else {
        scale(slice, offset);
        if (arguments_.beta != 0) add_c(slice, col);
      }
      if (output == Element::bf16) {
        store<Element::bf16>(slice, col);
      } else if (output == Element::f16) {
        store<Element::f16>(slice, col);
      } else {
        store<Element::f32>(slice, col);
      }
    }
  }

  /// The strips must outlive the stores that read them.
  __device__ __forceinline__ void end() const { wait_for_stores<0>(); }

 private:
  static constexpr int col_groups = TileN / warp_lanes;
  static constexpr unsigned all_lanes = 0xffffffffU;

  // Finishing a slice at a time bounds the registers needed, and starts the stores early.
  static constexpr int slice_cols = 64;
  static constexpr int slice_count = slice_cols / 2;
  using Slice = std::uint32_t[slice_count];

  __device__ int rows() const { return static_cast<int>(arguments_.epilogue.d.rows); }
  __device__ int cols() const { return static_cast<int>(arguments_.epilogue.d.cols); }

  // Reads past an edge are moved inside it; what they feed is never stored.
  __device__ int clamped_row(int half) const {
    return min(row_ + lane_ / 4 + 8 * half, rows() - 1);
  }

  __device__ bool has_col_scales() const { return arguments_.epilogue.b_scales.row_stride != 0; }

  __device__ __forceinline__ bool factors_are_normal() const {
    const core::Epilogue& epilogue = arguments_.epilogue;
    if (epilogue.a_scales.data == nullptr && epilogue.b_scales.data == nullptr) return true;
    std::uint32_t least = ~0U;
    std::uint32_t most = 0;
#pragma unroll
    for (const float col_scale : col_scales_) {
      least = min(least, __float_as_uint(fabsf(col_scale)));
      most = max(most, __float_as_uint(fabsf(col_scale)));
    }
    least = __reduce_min_sync(all_lanes, least);
    most = __reduce_max_sync(all_lanes, most);
    bool normal = true;
#pragma unroll
    for (const float row_scale : row_scales_) {
      const float factor = arguments_.alpha * row_scale;
      normal = normal && is_normal(factor) && is_normal(factor * __uint_as_float(least)) &&
               is_normal(factor * __uint_as_float(most));
    }
    return __all_sync(all_lanes, normal) != 0;
  }

  static __device__ __forceinline__ std::uint32_t scaled(std::uint32_t sum, float factor) {
    const float value =
        IntegerSums ? static_cast<float>(static_cast<int>(sum)) : __uint_as_float(sum);
    return __float_as_uint(value * factor);
  }

  __device__ __forceinline__ void scale(Slice& sums, int offset) const {
    const float factors[2] = {arguments_.alpha * row_scales_[0], arguments_.alpha * row_scales_[1]};
    if (!has_col_scales()) {
#pragma unroll
      for (int i = 0; i < slice_count; ++i)
        sums[i] = scaled(sums[i], factors[i / 2 % 2] * col_scales_[0]);
      return;
    }
#pragma unroll
    for (int i = 0; i < slice_count; ++i) {
      if (i % 4 >= 2) continue;
      const int col = offset + 8 * (i / 4) + i % 2;
      const float col_scale =
          __shfl_sync(all_lanes, col_scales_[col / warp_lanes], col % warp_lanes + 2 * (lane_ % 4));
      sums[i] = scaled(sums[i], factors[0] * col_scale);
      sums[i + 2] = scaled(sums[i + 2], factors[1] * col_scale);
    }
  }

  __device__ __forceinline__ void scale_wrapping(Slice& sums, int col) const {
#pragma unroll
    for (std::uint32_t& sum : sums) sum *= arguments_.wrapped_alpha;
    if (arguments_.beta != 0) add_c_of<Element::i32>(sums, col);
  }

  template <Element E>
  __device__ __forceinline__ std::uint32_t plus_beta_times(std::uint32_t sum, CodeOf<E> c) const {
    if constexpr (E == Element::i32) {
      return sum + arguments_.wrapped_beta * c;
    } else {
      return __float_as_uint(fmaf(arguments_.beta, widen<E>(c), __uint_as_float(sum)));
    }
  }

  template <Element E>
  __device__ __forceinline__ void add_c_of(Slice& sums, int col) const {
    using Code = CodeOf<E>;
    struct alignas(2 * sizeof(Code)) Pair {
      Code first;
      Code second;
    };
    const ConstMatrix& c = arguments_.epilogue.c;
    const int first_col = col + 2 * (lane_ % 4);
    const auto line = [&](int half) {
      return static_cast<const Code*>(c.data) +
             common::offset_of(c, {batch_, clamped_row(half), 0}) + first_col;
    };
    const Code* const lines[2] = {line(0), line(1)};
    if (arguments_.c_is_aligned && col + slice_cols <= cols()) {
#pragma unroll
      for (int i = 0; i < slice_count; i += 2) {
        const Pair pair = *reinterpret_cast<const Pair*>(lines[i / 2 % 2] + 8 * (i / 4));
        sums[i] = plus_beta_times<E>(sums[i], pair.first);
        sums[i + 1] = plus_beta_times<E>(sums[i + 1], pair.second);
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < slice_count; ++i) {
      const int offset = 8 * (i / 4) + i % 2;
      const Code code = offset < cols() - first_col ? lines[i / 2 % 2][offset] : 0;
      sums[i] = plus_beta_times<E>(sums[i], code);
    }
  }

  __device__ __forceinline__ void add_c(Slice& sums, int col) const {
    const Element element = arguments_.epilogue.c.element;
    if (element == Element::bf16) return add_c_of<Element::bf16>(sums, col);
    if (element == Element::f16) return add_c_of<Element::f16>(sums, col);
    add_c_of<Element::f32>(sums, col);
  }

  /// The swizzle permutes the 16-byte pieces of a row, as TMA expects and as the banks prefer.
  __device__ SharedAddress in_strip(int row, int byte) const {
    return strips_ + strip_offset_bytes_ + row * swizzle_bytes + (byte ^ (row % swizzle_rows * 16));
  }

  __device__ __forceinline__ void take_next_strip() {
    strip_offset_bytes_ = (strip_offset_bytes_ + strip_bytes) % (strips_per_warp * strip_bytes);
    wait_for_stores<strips_per_warp - 1>();
    __syncwarp();
  }

  /// Fills the strip with sums from `first` on: 64 columns if E is narrow, else 32 as they are.
  template <Element E, int Count>
  __device__ __forceinline__ void fill_strip(const std::uint32_t (&sums)[Count], int first) const {
#pragma unroll
    for (int piece = 0; piece < 4; ++piece) {
      if constexpr (size_bytes(E) == 2) {
        std::uint32_t pairs[4];
#pragma unroll
        for (int pair = 0; pair < 4; ++pair) {
          const int i = first + 8 * piece + 2 * pair;
          pairs[pair] = narrow_pair<E>(sums[i], sums[i + 1]);
        }
        store_matrices(in_strip(lane_ % 16, 32 * piece + 16 * (lane_ / 16)), pairs);
      } else {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const int i = first + 4 * piece + 2 * half;
          store_words(in_strip(lane_ / 4 + 8 * half, 32 * piece + 8 * (lane_ % 4)), sums[i],
                      sums[i + 1]);
        }
      }
    }
  }

  template <class Code>
  __device__ __forceinline__ void copy_strip_out(int first_col) const {
    constexpr int bytes = sizeof(Code);
    const Matrix& d = arguments_.epilogue.d;
    const int height = min(strip_rows, rows() - row_);
    Code* line =
        static_cast<Code*>(d.data) + common::offset_of(d, {batch_, row_, first_col + lane_});
#pragma unroll 4
    for (int row = 0; row < height; ++row, line += d.row_stride) {
#pragma unroll
      for (int step = 0; step < swizzle_bytes / bytes; step += warp_lanes) {
        const Code code = load_shared<Code>(in_strip(row, (step + lane_) * bytes));
        if (first_col + step + lane_ < cols()) line[step * d.col_stride] = code;
      }
    }
  }

  template <Element E>
  __device__ __forceinline__ void store(const Slice& sums, int first_col) {
    constexpr int strip_cols = swizzle_bytes / size_bytes(E);
#pragma unroll
    for (int offset = 0; offset < slice_cols; offset += strip_cols) {
      const int col = first_col + offset;
      if (col >= cols()) break;
      take_next_strip();
      fill_strip<E>(sums, offset / 2);
      if (arguments_.stores_by_tma) {
        show_writes_to_tma();
        __syncwarp();
        if (lane_ == 0) store_box(arguments_.d_map, {col, row_, batch_}, in_strip(0, 0));
      } else {
        __syncwarp();
        copy_strip_out<CodeOf<E>>(col);
      }
    }
  }

  // Kept as loops so that the long element routine appears once: a call would make the compiler
  // serialise the kernel's wgmma.
  __device__ __forceinline__ void finish_in_double(const Sums& sums) const {
    wait_for_stores<0>();
    const int height = min(strip_rows, rows() - row_);
#pragma unroll 1
    for (int group = 0; group < col_groups; ++group) {
      __syncwarp();
#pragma unroll
      for (int known = 0; known < col_groups; ++known) {
        if (known == group) fill_strip<Element::f32>(sums, known * warp_lanes / 2);
      }
      __syncwarp();
      const int col = col_ + group * warp_lanes + lane_;
#pragma unroll 1
      for (int row = 0; row < height && col < cols(); ++row) {
        const auto sum =
            load_shared<std::conditional_t<IntegerSums, int, float>>(in_strip(row, 4 * lane_));
        common::finish_element(arguments_.epilogue, {batch_, row_ + row, col}, sum);
      }
    }
  }

  const Arguments& arguments_;
  SharedAddress strips_;
  std::uint32_t strip_offset_bytes_ = 0;
  int lane_;
  int batch_ = 0;
  int row_ = 0;
  int col_ = 0;
  float row_scales_[2] = {};
  float col_scales_[col_groups] = {};  ///< Lane l holds columns l, l + 32 and so on.
};

}  // namespace polygemm::wgmma
