// The epilogue of the kernel for lists. Each warp finishes its own rows, and passes them through a
// strip of shared memory so that its lanes store adjacent elements. wgmma/epilogue.cuh says where
// each sum lies.
//
// It stores by lanes, as a tensor map for D would cost the scheduler a third more for each tile.
#pragma once

#include <cstdint>

#include "backends/cuda/simt.cuh"
#include "backends/cuda/wgmma_groups/memory.cuh"
#include "core/steps/portable/group_elements.hpp"

namespace polygemm::wgmma::listed {

using Sums = std::uint32_t[tile_n / 2];

/// A warp's part of a tile.
struct Patch {
  int row;
  int col;
  int most_cols;
};

class WarpEpilogue {
 public:
  __device__ __forceinline__ WarpEpilogue(const Arguments& arguments, const Job& job,
                                          const Factors& factors, Patch patch, int warp)
      : arguments_(arguments),
        job_(job),
        epilogue_(job.epilogue),
        factors_(factors),
        patch_(patch),
        strip_(memory().strips[warp]),
        lane_(static_cast<int>(fresh_lane())),
        rows_(uniform(min(job.sides[0].rows - patch.row, strip_rows))),
        cols_(uniform(min(job.sides[1].rows - patch.col, patch.most_cols))) {}

  __device__ __forceinline__ void finish(Sums& sums) const {
    if (rows_ <= 0 || cols_ <= 0) return;
    if (__builtin_expect(uniform(factors_.need_double) == 0, 1)) {
      scale(sums);
      if (__builtin_expect(uniform(epilogue_.beta != 0), 0))
        with_output([&]<Element E>() { add_c<E>(sums); });
      if (__builtin_expect(uniform(has_rows_of_chunks()), 1))
        return with_output([&]<Element E>() { store_chunks<E>(sums); });
    }
    store_elements(sums);
  }

 private:
  static constexpr int part_cols = 64;

  template <class Use>
  __device__ __forceinline__ void with_output(const Use& use) const {
    const Element element = arguments_.epilogue.d.element;
    if (element == Element::bf16) return use.template operator()<Element::bf16>();
    if (element == Element::f16) return use.template operator()<Element::f16>();
    use.template operator()<Element::f32>();
  }

  /// The branches also keep ptxas from starting the loads of a whole tile, which would spill.
  template <int Width, class Use>
  __device__ __forceinline__ void in_parts(const Use& use) const {
#pragma unroll
    for (int first = 0; first < tile_n; first += Width) {
      if (first < cols_) use(first);
    }
  }

  __device__ core::Position position_of(int row, int col) const {
    return {0, job_.sides[0].first + patch_.row + row, job_.sides[1].first + patch_.col + col};
  }
  __device__ float row_scale(int row) const { return factors_.scales[patch_.row + row]; }
  __device__ const float* col_scales() const { return factors_.scales + tile_m + patch_.col; }

  __device__ bool has_rows_of_chunks() const {
    const Matrix& d = epilogue_.d;
    const int bytes = arguments_.d_element_bytes;
    const std::uint64_t all =
        reinterpret_cast<std::uintptr_t>(d.data) | d.row_stride * bytes | cols_ * bytes;
    return d.col_stride == 1 && all % core::chunk_bytes == 0;
  }

  static __device__ void multiply(std::uint32_t& sum, float factor) {
    sum = __float_as_uint(__fmul_rn(__uint_as_float(sum), factor));
  }

  __device__ __forceinline__ void scale(Sums& sums) const {
    const auto alpha = static_cast<float>(epilogue_.alpha);
    const float of_rows[] = {alpha * row_scale(lane_ / 4), alpha * row_scale(lane_ / 4 + 8)};
    if (uniform(factors_.differ_by_column) == 0) {
      if (__all_sync(all_lanes, of_rows[0] == 1 && of_rows[1] == 1)) return;
#pragma unroll
      for (int i = 0; i < tile_n / 2; ++i) multiply(sums[i], of_rows[i / 2 % 2]);
      return;
    }
    const auto* const pairs = reinterpret_cast<const float2*>(col_scales()) + lane_ % 4;
    in_parts<part_cols>([&](int first) {
#pragma unroll
      for (int i = first / 2; i < (first + part_cols) / 2; ++i) {
        const float2 pair = pairs[i / 4 * 4];
        multiply(sums[i], of_rows[i / 2 % 2] * (i % 2 == 0 ? pair.x : pair.y));
      }
    });
  }

  /// C has D's element, and contiguous rows of any alignment.
  template <Element E>
  __device__ __forceinline__ void add_c(Sums& sums) const {
    using Code = core::CodeOfSize<size_bytes(E)>;
    const auto beta = static_cast<float>(epilogue_.beta);
    const int own_col = 2 * (lane_ % 4);
    const auto line = [&](int row) {
      return static_cast<const Code*>(epilogue_.c.data) +
             core::offset_of(epilogue_.c, position_of(min(row, rows_ - 1), own_col));
    };
    const Code* const lines[] = {line(lane_ / 4), line(lane_ / 4 + 8)};
    in_parts<part_cols>([&](int first) {
      std::uint32_t codes[part_cols / 2] = {};
#pragma unroll
      for (int i = 0; i < part_cols / 2; ++i) {
        const int col = first + i / 4 * 8 + i % 2;
        if (col < cols_ - own_col) codes[i] = lines[i / 2 % 2][col];
      }
#pragma unroll
      for (int i = 0; i < part_cols / 2; ++i) {
        const float c = E == Element::f16
                            ? simt::from_f16(codes[i])
                            : __uint_as_float(E == Element::bf16 ? codes[i] << 16 : codes[i]);
        std::uint32_t& sum = sums[first / 2 + i];
        sum = __float_as_uint(fmaf(beta, c, __uint_as_float(sum)));
      }
    });
  }

  /// Rounds the strip of sums from column `first` on, which must fold to a constant.
  template <Element E>
  __device__ __forceinline__ void fill_strip(const Sums& sums, int first) const {
    const SharedAddress strip = address_of(*strip_);
    __syncwarp();
#pragma unroll
    for (int piece = 0; piece < 4; ++piece) {
      if constexpr (size_bytes(E) == 2) {
        std::uint32_t pairs[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int at = first / 2 + 8 * piece + 2 * i;
          pairs[i] = simt::to_half_pair<E == Element::f16>(__uint_as_float(sums[at]),
                                                           __uint_as_float(sums[at + 1]));
        }
        store_matrices(strip + swizzled(lane_ % 16, 32 * piece + 16 * (lane_ / 16)), pairs);
      } else {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const int at = first / 2 + 4 * piece + 2 * half;
          store_words(strip + swizzled(lane_ / 4 + 8 * half, 32 * piece + 8 * (lane_ % 4)),
                      sums[at], sums[at + 1]);
        }
      }
    }
    __syncwarp();
  }

  template <Element E>
  __device__ __forceinline__ void store_chunks(const Sums& sums) const {
    constexpr int bytes = size_bytes(E);
    constexpr int per_row = swizzle_bytes / core::chunk_bytes;
    constexpr int rows_at_once = warp_lanes / per_row;
    const int own_row = lane_ / per_row;
    const int own_byte = lane_ % per_row * core::chunk_bytes;
    const std::int64_t step_bytes = rows_at_once * bytes * epilogue_.d.row_stride;
    std::byte* const own = static_cast<std::byte*>(epilogue_.d.data) +
                           core::offset_of(epilogue_.d, position_of(own_row, 0)) * bytes + own_byte;
    in_parts<swizzle_bytes / bytes>([&](int first) {
      fill_strip<E>(sums, first);
      uint4 chunks[strip_rows / rows_at_once];
#pragma unroll
      for (int i = 0; i < strip_rows / rows_at_once; ++i) {
        chunks[i] = *reinterpret_cast<const uint4*>(strip_ +
                                                    swizzled(own_row + i * rows_at_once, own_byte));
      }
#pragma unroll
      for (int i = 0; i < strip_rows / rows_at_once; ++i) {
        if (own_row + i * rows_at_once < rows_ && first * bytes + own_byte < cols_ * bytes)
          *reinterpret_cast<uint4*>(own + i * step_bytes + first * bytes) = chunks[i];
      }
    });
  }

  /// For any layout. It is all rolled loops, so that each long routine is inlined once.
  __device__ __forceinline__ void store_elements(const Sums& sums) const {
    std::uint32_t largest = 0;
#pragma unroll 1
    for (int first = 0; first < cols_; first += warp_lanes) {
      with_constant<0, tile_n, warp_lanes>(
          first, [&](int known) { fill_strip<Element::f32>(sums, known); });
      const int col = first + lane_;
      if (col >= cols_) continue;
      const auto sum_at = [&](int row) {
        return *reinterpret_cast<const float*>(strip_ + swizzled(row, lane_ * sizeof(float)));
      };
      if (factors_.need_double) {
#pragma unroll 1
        for (int row = 0; row < rows_; ++row)
          largest = max(largest, finish_in_double(row, col, sum_at(row)));
      } else {
        with_output([&]<Element E>() { store_column<E>(col, sum_at); });
      }
    }
    if (float* const amax = arguments_.post_ops.amax)
      simt::raise_to(reinterpret_cast<std::uint32_t*>(amax), largest);
    __syncwarp();
  }

  template <Element E, class ValueAt>
  __device__ __forceinline__ void store_column(int col, const ValueAt& value_at) const {
    using Code = core::CodeOfSize<size_bytes(E)>;
    const std::int64_t stride = epilogue_.d.row_stride;
    Code* to =
        static_cast<Code*>(epilogue_.d.data) + core::offset_of(epilogue_.d, position_of(0, col));
#pragma unroll 4
    for (int row = 0; row < rows_; ++row, to += stride) {
      const float value = value_at(row);
      *to = E == Element::f32   ? __float_as_uint(value)
            : E == Element::f16 ? simt::to_f16(value)
                                : simt::to_bf16(value);
    }
  }

  /// Returns the bits of the result for the amax.
  __device__ __forceinline__ std::uint32_t finish_in_double(int row, int col, float sum) const {
    const core::Position at = position_of(row, col);
    const double scale = static_cast<double>(row_scale(row)) * col_scales()[col];
    const core::Position in_c = job_.is_transposed ? core::Position{job_.index, at.col, at.row}
                                                   : core::Position{job_.index, at.row, at.col};
    // Of two NaNs, that of the sum is kept, whichever way the compiler orders them.
    const double c = isnan(sum) ? 0 : core::load_c(epilogue_, at);
    return core::store_in_group(epilogue_.d, arguments_.post_ops, at, in_c,
                                core::finished(epilogue_, scale, sum, c));
  }

  const Arguments& arguments_;
  const Job& job_;
  const core::Epilogue& epilogue_;
  const Factors& factors_;
  Patch patch_;
  std::uint8_t* strip_;
  int lane_;
  int rows_;  ///< These two are the patch's, as far as it lies inside D.
  int cols_;
};

}  // namespace polygemm::wgmma::listed
