// How a consumer reads the block scales of a stage, and applies them as it promotes.
#pragma once

#include <cstdint>

#include "backends/cuda/wgmma/instruction.cuh"
#include "backends/cuda/wgmma/output.cuh"

namespace polygemm::wgmma {

/// The scales of a lane's sums for one instruction's width of a stage.
template <class C>
class StageScales {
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
    }
  }

  /// `index` counts the instruction's sums.
  __device__ __forceinline__ float add(float total, float partial, int index) const {
    if constexpr (C::scaling == Scaling::none) return total + partial;
    const int col = C::scaling == Scaling::rows ? index / 4 * 2 + index % 2 : 0;
    return fmaf(partial, rows_[index / 2 % 2] * cols_[col], total);
  }

 private:
  static constexpr int col_count = C::scaling == Scaling::rows ? C::instruction_width / 4 : 1;

  float rows_[2];
  float cols_[col_count];
};

}  // namespace polygemm::wgmma
