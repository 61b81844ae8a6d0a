// The Hopper epilogue. Each warp stores its own 16 rows and waits for no other.
//
// Accumulator i of lane l lies in row l / 4 + 8 ((i / 2) % 2) and column 8 (i / 4) + 2 (l % 4) + i
// % 2. The accumulators are scaled and added to beta C in FP32, in their registers, and then stored
// by TMA. Each of those steps is unrolled once, and whatever they cannot do goes to columns.cuh.
#pragma once

#include <cstdint>

#include "backends/cuda/wgmma/arguments.hpp"
#include "backends/cuda/wgmma/columns.cuh"
#include "backends/cuda/wgmma/fused_post_ops.cuh"
#include "backends/cuda/wgmma/output.cuh"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::wgmma {

using core::is_normal;

/// Prefetches the warp's rows of C into L2. C must have contiguous rows and D's element.
__device__ __forceinline__ void prefetch_c(const Arguments& arguments, Corner corner, int tile_n) {
  constexpr int line_bytes = 128;
  const ConstMatrix& c = arguments.epilogue.c;
  const int bytes = arguments.d_element_bytes;
  const auto own = static_cast<int>(fresh_lane());
  const int row = min(corner.row + own / 2, static_cast<int>(c.rows) - 1);
  const int row_bytes = min(tile_n, static_cast<int>(c.cols) - corner.col) * bytes;
  const char* first = static_cast<const char*>(c.data) +
                      core::offset_of(c, {corner.batch, row, corner.col}) * bytes;
#pragma unroll 1
  for (int byte = own % 2 * line_bytes; byte < row_bytes; byte += 2 * line_bytes)
    prefetch_line(first + byte);
}

/// FP8 without block scales usually has a scale for each tensor, and other elements usually have
/// none.
constexpr bool expects_a_factor(Family family) {
  return family == Family::fp8 || family == Family::fp8_fast || family == Family::sparse_fp8;
}

constexpr Element usual_output(Family family) {
  if (takes_integers(family)) return Element::i32;
  return family == Family::tf32 || parts_of(family) > 0 ? Element::f32 : Element::bf16;
}

/// Row scales that undo the shifts of block scales are all one, unless the data is extreme. Such
/// products have a last resort.
constexpr bool may_skip_scales(Family family) {
  return takes_last_resort(family) && !expects_a_factor(family);
}

/// The product of alpha and the two tensor scales, or zero if there is no such single factor or the
/// family does not expect one. A family that may skip its scales gets one if it does. Loading any
/// of this for each tile would leave the tensor cores waiting.
template <Family F>
__device__ __forceinline__ float quick_factor(const Arguments& arguments) {
  if constexpr (may_skip_scales(F))
    return __all_sync(~0U, core::holds(arguments.has_row_scales)) != 0 ? 0 : 1;
  if (!expects_a_factor(F) || !arguments.has_one_factor) return 0;
  const float of_rows = arguments.alpha * core::scale_of(arguments.epilogue.a_scales, 0, 0);
  const float factor = of_rows * core::scale_of(arguments.epilogue.b_scales, 0, 0);
  return __shfl_sync(~0U, is_normal(of_rows) && is_normal(factor) ? factor : 0, 0);
}

/// The epilogue of one tile. Constructing it starts the loads of the scales.
template <int TileN, Family F, bool Fused>
class WarpEpilogue {
  static constexpr bool has_integer_sums = takes_integers(F);

 public:
  using Sums = std::uint32_t[TileN / 2];

  /// `corner` is where the warp's rows start in D.
  __device__ __forceinline__ WarpEpilogue(const Arguments& arguments, Corner corner,
                                          float quick_factor)
      : arguments_(arguments),
        corner_(corner),
        post_ops_(arguments, corner),
        quick_factor_(quick_factor),
        skips_scales_(may_skip_scales(F) && !Fused && quick_factor != 0) {
    if constexpr (Fused) post_ops_.load_biases();
    const core::Epilogue& epilogue = arguments.epilogue;

    if (is_quick() || !is_scaled()) {
      row_scales_[0] = row_scales_[1] = 1;
#pragma unroll
      for (float& col_scale : col_scales_) col_scale = 1;
      return;
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      row_scales_[half] = core::scale_of(epilogue.a_scales, corner.batch, clamped_row(half));
    }
#pragma unroll
    for (int group = 0; group < col_groups; ++group) {
      const int col = min(corner.col + group * warp_lanes + lane(), cols() - 1);
      col_scales_[group] = core::scale_of(epilogue.b_scales, corner.batch, col);
    }
  }

  template <class Output>
  __device__ __forceinline__ void finish(Sums& sums, Output& output) const {
    // An epilogue runs too seldom to stay in the instruction cache, where every jump costs a miss.
    // So the usual one has a straight path of its own.
    if constexpr (!Fused) {
      constexpr Element usual = usual_output(F);
      const bool is_usual = (has_integer_sums ? arguments_.is_unscaled : is_quick()) &&
                            corner_.row < rows() && arguments_.epilogue.d.element == usual;
      if (__builtin_expect(is_usual, 1)) {
        if constexpr (expects_a_factor(F)) scale_rows(sums, quick_factor_, quick_factor_);
        output.begin_tile(corner_);
        return send_as<usual>(sums, output);
      }
    }
    // Until the tile begins, the registers of the held strips are free for this.
    const bool goes_by_tma = corner_.row < rows() && prepare(sums, output);
    output.begin_tile(corner_);
    if (__builtin_expect(!goes_by_tma, 0)) return;
    const Element element = arguments_.epilogue.d.element;
    if (__builtin_expect(element == Element::bf16, 1)) return send_as<Element::bf16>(sums, output);
    if (element == Element::f16) return send_as<Element::f16>(sums, output);
    send_as<Element::f32>(sums, output);
  }

 private:
  static constexpr int col_groups = TileN / warp_lanes;
  static constexpr int part_cols = 64;
  static constexpr unsigned all_lanes = 0xffffffffU;

  __device__ int rows() const { return static_cast<int>(arguments_.epilogue.d.rows); }
  __device__ int cols() const { return static_cast<int>(arguments_.epilogue.d.cols); }

  __device__ bool is_quick() const {
    if constexpr (expects_a_factor(F)) return quick_factor_ != 0;
    return !has_integer_sums && (arguments_.is_unscaled || (skips_scales_ && arguments_.is_plain));
  }
  __device__ bool is_scaled() const {
    return !skips_scales_ && (arguments_.epilogue.a_scales.data != nullptr ||
                              arguments_.epilogue.b_scales.data != nullptr);
  }
  __device__ bool has_col_scales() const {
    return !skips_scales_ && arguments_.epilogue.b_scales.row_stride != 0;
  }

  __device__ __forceinline__ bool needs_double() const {
    return arguments_.finishes_in_double || !factors_are_normal();
  }

  /// Turns the accumulators into D's values for TMA to store. If TMA cannot, it stores them itself
  /// and returns false.
  template <class Output>
  __device__ __forceinline__ bool prepare(Sums& sums, const Output& output) const {
    bool in_double = false;
    if (__builtin_expect(is_quick(), 1)) {
      if constexpr (expects_a_factor(F)) scale_rows(sums, quick_factor_, quick_factor_);
    } else if (needs_double()) {
      in_double = true;
    } else {
      scale(sums);
      if (arguments_.loads_c && arguments_.store != Store::by_lanes) add_c(sums);
    }
    if constexpr (Fused) {
      if (!in_double) post_ops_.apply(sums);
    }
    if (__builtin_expect(!in_double && arguments_.store != Store::by_lanes, 1)) return true;
    WarpColumns<TileN, F, Fused>(arguments_, corner_, post_ops_).finish(sums, output, in_double);
    return false;
  }

  // A row beyond the edge is clamped to it. The sums that it feeds are never stored.
  __device__ int clamped_row(int half) const {
    return min(corner_.row + lane() / 4 + 8 * half, rows() - 1);
  }

  __device__ __forceinline__ bool factors_are_normal() const {
    if (is_quick() || !is_scaled()) return true;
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
        has_integer_sums ? static_cast<float>(static_cast<int>(sum)) : __uint_as_float(sum);
    return __float_as_uint(value * factor);
  }

  static __device__ __forceinline__ void scale_rows(Sums& sums, float upper, float lower) {
#pragma unroll
    for (int i = 0; i < TileN / 2; ++i) sums[i] = scaled(sums[i], i / 2 % 2 == 0 ? upper : lower);
  }

  __device__ __forceinline__ void scale(Sums& sums) const {
    const float upper = arguments_.alpha * row_scales_[0];
    const float lower = arguments_.alpha * row_scales_[1];
    if (has_integer_sums && arguments_.epilogue.d.element == Element::i32) {
#pragma unroll
      for (std::uint32_t& sum : sums) sum *= arguments_.wrapped_alpha;
      return;
    }
    if (!has_col_scales()) return scale_rows(sums, upper * col_scales_[0], lower * col_scales_[0]);
    const std::uint32_t own_col = 2 * (fresh_lane() % 4);
    in_parts([&](int first_col) {
#pragma unroll
      for (int pair = 0; pair < part_cols / 4; ++pair) {
        const int i = first_col / 2 + pair / 2 * 4 + pair % 2;
        const int col = first_col + pair / 2 * 8 + pair % 2;
        const float col_scale =
            __shfl_sync(all_lanes, col_scales_[col / warp_lanes], col % warp_lanes + own_col);
        sums[i] = scaled(sums[i], upper * col_scale);
        sums[i + 2] = scaled(sums[i + 2], lower * col_scale);
      }
    });
  }

  /// The branches also keep ptxas from starting the loads of a whole tile, which would spill.
  template <class Use>
  __device__ __forceinline__ void in_parts(const Use& use) const {
#pragma unroll
    for (int first_col = 0; first_col < TileN; first_col += part_cols) {
      if (first_col == 0 || first_col < cols() - corner_.col) use(first_col);
    }
  }

  __device__ __forceinline__ void add_c(Sums& sums) const {
    with_output_element<has_integer_sums>(arguments_, [&]<Element E>() { add_c_as<E>(sums); });
  }

  /// The rows of C are aligned, and have an even length.
  template <Element E>
  __device__ __forceinline__ void add_c_as(Sums& sums) const {
    using Pair = core::CodeOfSize<2 * size_bytes(E)>;
    const ConstMatrix& c = arguments_.epilogue.c;
    const int own_col = corner_.col + 2 * static_cast<int>(fresh_lane() % 4);
    const auto line = [&](int half) {
      return static_cast<const Pair*>(c.data) +
             core::offset_of(c, {corner_.batch, clamped_row(half), own_col}) / 2;
    };
    const Pair* const lines[2] = {line(0), line(1)};
    const int cols_left = cols() - own_col;
    in_parts([&](int first_col) {
      Pair pairs[part_cols / 4] = {};
#pragma unroll
      for (int i = 0; i < part_cols / 4; ++i) {
        const int col = first_col + 8 * (i / 2);
        if (col < cols_left) pairs[i] = lines[i % 2][col / 2];
      }
#pragma unroll
      for (int i = 0; i < part_cols / 2; ++i) {
        std::uint32_t& sum = sums[first_col / 2 + i];
        sum = plus_beta_times<E>(arguments_, sum, pairs[i / 2] >> i % 2 * 8 * size_bytes(E));
      }
    });
  }

  /// For any element of four bytes, the words are stored unchanged.
  template <Element E, class Output>
  __device__ __forceinline__ void send_as(const Sums& sums, Output& output) const {
    constexpr int strips = TileN * size_bytes(E) / swizzle_bytes;
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
      StripWords words;
#pragma unroll
      for (int i = 0; i < strip_words; ++i) {
        const int word = strip * strip_words + i;
        if constexpr (size_bytes(E) == 2) {
          words[i] = simt::to_half_pair<E == Element::f16>(__uint_as_float(sums[2 * word]),
                                                           __uint_as_float(sums[2 * word + 1]));
        } else {
          words[i] = sums[word];
        }
      }
      output.template put<CodeOf<E>, strips>(words, strip);
    }
  }

  const Arguments& arguments_;
  Corner corner_;
  WarpPostOps<TileN> post_ops_;
  float quick_factor_;
  bool skips_scales_;
  float row_scales_[2];
  float col_scales_[col_groups];  ///< Lane l holds columns l, l + 32 and so on.
};

}  // namespace polygemm::wgmma
