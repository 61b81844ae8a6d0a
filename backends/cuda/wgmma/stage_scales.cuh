// How a consumer reads the block scales of a stage, and applies them as it promotes.
//
// A partial sum is multiplied by the product of its two scales. Where that product is not a normal
// number, although the scaled sum may well be one, the sum is multiplied by the larger scale and
// then by the smaller. A warp looks for such scales while it waits for its own wgmma, so the usual
// promotion takes no longer.
#pragma once

#include <cstdint>

#include "backends/cuda/wgmma/instruction.cuh"
#include "backends/cuda/wgmma/output.cuh"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::wgmma {

/// The scales of a lane's sums for one instruction's width of a stage.
template <class C>
class StageScales {
  static constexpr int count = C::instruction_width / 2;

 public:
  __device__ __forceinline__ void read(SharedAddress slots, unsigned warp, int first_col) {
    if constexpr (C::scaling == Scaling::none) return;
    const SharedAddress own_row = slots + (warp * strip_rows + lane() / 4) * sizeof(float);
    const SharedAddress cols = slots + tile_m * sizeof(float);
    rows_[0] = load_float(own_row);
    rows_[1] = load_float(own_row + 8 * sizeof(float));
    if constexpr (C::scaling == Scaling::blocks) {
      cols_[0] = load_float(cols + first_col / C::instruction_width * sizeof(float));
    } else if constexpr (C::scaling == Scaling::rows) {
#pragma unroll
      for (int i = 0; i < col_count; i += 2) {
        load_floats(cols + (first_col + 4 * i + 2 * (lane() % 4)) * sizeof(float), cols_[i],
                    cols_[i + 1]);
      }
#pragma unroll
      for (int i = 0; i < share_count; i += 2) {
        load_floats(cols + (first_col + warp_lanes * i + 2 * lane()) * sizeof(float), share_[i],
                    share_[i + 1]);
      }
    }
  }

  /// Call this before waiting for the products in `partial`. If the warp has extreme scales, it
  /// waits for them itself, and changes the sums and the scales so that `add` is still right.
  __device__ __forceinline__ void prepare(std::uint32_t (&partial)[count], std::uint32_t* totals) {
    if constexpr (C::scaling == Scaling::blocks) {
      // Otherwise the compiler would move the check up, between the consumer's turn and its first
      // wgmma.
      asm volatile("" : "+f"(cols_[0])::"memory");
      factors_[0] = rows_[0] * cols_[0];
      factors_[1] = rows_[1] * cols_[0];
    }
    if constexpr (C::scaling != Scaling::none) {
      if (__builtin_expect(__any_sync(~0U, may_be_extreme()), 0)) {
        wait_for_products<0>();
        pin(partial);
        if constexpr (C::scaling == Scaling::blocks) {
          apply_first_factors(partial);
        } else {
          add_in_turn(partial, totals);
        }
        pin(partial);
      }
    }
  }

  /// `index` counts the instruction's sums.
  __device__ __forceinline__ float add(float total, float partial, int index) const {
    if constexpr (C::scaling == Scaling::none) {
      return total + partial;
    } else if constexpr (C::scaling == Scaling::blocks) {
      return fmaf(partial, factors_[half_of(index)], total);
    } else {
      return fmaf(partial, rows_[half_of(index)] * cols_[col_of(index)], total);
    }
  }

 private:
  static constexpr int col_count = C::scaling == Scaling::rows ? C::instruction_width / 4 : 1;
  static constexpr int share_count = C::instruction_width / warp_lanes;

  static __device__ constexpr int half_of(int sum) { return sum / 2 % 2; }
  static __device__ constexpr int col_of(int sum) { return sum / 4 * 2 + sum % 2; }

  __device__ __forceinline__ bool may_be_extreme() const {
    if constexpr (C::scaling == Scaling::blocks) {
      return !core::is_normal(factors_[0]) | !core::is_normal(factors_[1]);
    } else {
      float least = fminf(fabsf(rows_[0]), fabsf(rows_[1]));
      float most = fmaxf(fabsf(rows_[0]), fabsf(rows_[1]));
#pragma unroll
      for (const float scale : share_) {
        least = fminf(least, fabsf(scale));
        most = fmaxf(most, fabsf(scale));
      }
      return (least < 0x1p-63F) | (most > 0x1p63F);
    }
  }

  /// Two factors by which a sum is multiplied, one after the other.
  struct InTurn {
    float first;
    float second;
  };

  /// Scales whose product overflows are both above one, and those whose product underflows are
  /// both small. Either way the first step leaves FP32's range only if the second would.
  static __device__ __forceinline__ InTurn in_turn(float row, float col) {
    const bool row_is_larger = fabsf(row) > fabsf(col);
    const InTurn apart{row_is_larger ? row : col, row_is_larger ? col : row};
    const float both = apart.first * apart.second;
    return core::is_normal(both) || apart.second == 0 ? InTurn{1, both} : apart;
  }

  /// Multiplies each sum by its first factor, and leaves the second for `add`.
  __device__ __forceinline__ void apply_first_factors(std::uint32_t (&partial)[count]) {
    const InTurn turns[] = {in_turn(rows_[0], cols_[0]), in_turn(rows_[1], cols_[0])};
#pragma unroll
    for (int i = 0; i < count; ++i)
      partial[i] = __float_as_uint(__uint_as_float(partial[i]) * turns[half_of(i)].first);
    factors_[0] = turns[0].second;
    factors_[1] = turns[1].second;
  }

  /// There are not enough registers for a second factor for each sum, so this adds them to the
  /// totals itself. It leaves negative zeros for `add`, which change no total.
  __device__ __forceinline__ void add_in_turn(std::uint32_t (&partial)[count],
                                              std::uint32_t* totals) {
    // As straight code, so many would be in flight at once that the registers would spill.
    constexpr int at_once = 4;
#pragma unroll 1
    for (int first = 0; first < count; first += at_once) {
      with_constant<0, count, at_once>(first, [&](int known) {
#pragma unroll
        for (int i = known; i < known + at_once; ++i) {
          asm volatile("" : "+f"(cols_[col_of(i)]));
          const InTurn turn = in_turn(rows_[half_of(i)], cols_[col_of(i)]);
          const float sum = __uint_as_float(partial[i]) * turn.first;
          totals[i] = __float_as_uint(fmaf(sum, turn.second, __uint_as_float(totals[i])));
        }
      });
    }
#pragma unroll
    for (std::uint32_t& sum : partial) sum = __float_as_uint(-0.0F);
#pragma unroll
    for (float& scale : cols_) scale = 1;
    rows_[0] = rows_[1] = 1;
  }

  float rows_[2];
  float cols_[col_count];
  float factors_[2];  ///< For the lane's two rows, where the columns share a scale.
  /// Otherwise, the column scales that this lane checks for the whole warp.
  float share_[share_count];
};

}  // namespace polygemm::wgmma
