// How a step's activations meet the widened weights.
//
// Their rows lie at the start of the slot, which the team's threads `fill`. After the team's
// barrier, each warp reads all of them into registers, and `multiply` takes the halves of an atom.
#pragma once

#include <cstdint>

#include "backends/cuda/async.cuh"
#include "backends/cuda/mma/atoms.cuh"
#include "backends/cuda/skinny/copies.cuh"
#include "backends/cuda/skinny/table.hpp"
#include "backends/cuda/skinny/weights.cuh"

namespace polygemm::skinny {

inline constexpr int step_turns = step_depth / 16;
inline constexpr int activation_row_bytes = 2 * step_depth;

template <class Weights>
POLYGEMM_DEVICE void widen(const Weights (&halves)[2], int turn, std::uint32_t (&fragment)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) fragment[i] = halves[i % 2].pair(turn / 2, turn % 2 * 2 + i / 2);
}

template <int RowCount, int Team>
class StepActivations {
  static constexpr int groups = RowCount / 8;

 public:
  template <bool IsCut>
  static POLYGEMM_DEVICE void fill(std::uint32_t slot, const Rows& rows) {
    const int own = simt::thread_index() % (Team * simt::lanes);
    copy_rows<core::chunk_bytes, 2 * Team, RowCount, activation_row_bytes, IsCut>(
        slot + offset_of(own / 16, own % 16), rows, own / 16, own % 16 * core::chunk_bytes);
  }

  POLYGEMM_DEVICE StepActivations(simt::Shared shared, int slot) {
#pragma unroll
    for (int index = 0; index < groups * 4; ++index) {
      const int offset = offset_of(index / 4 * 8 + mma::group(), 4 * mma::in_group() + index % 4);
      pair_up(shared.load<uint4>(slot + offset), pairs_[index / 4][index % 4]);
    }
  }

  template <bool Adds, class Weights>
  POLYGEMM_DEVICE void multiply(const Weights (&halves)[2], float (&sums)[groups * 4]) const {
#pragma unroll
    for (float& sum : sums) sum = Adds ? sum : 0;
#pragma unroll
    for (int turn = 0; turn < step_turns; ++turn) {
      std::uint32_t fragment[4];
      widen(halves, turn, fragment);
#pragma unroll
      for (int group = 0; group < groups; ++group) {
        mma::mma_16x8<Element::bf16, Element::bf16>(sums + 4 * group, fragment,
                                                    pairs_[group][turn / 2] + turn % 2 * 2);
      }
    }
  }

 private:
  /// The swizzle spreads the chunks that eight lanes read over the banks.
  static POLYGEMM_DEVICE int offset_of(int row, int chunk) {
    return row * activation_row_bytes + (chunk ^ (chunk / 8 | row % 2 * 2)) * core::chunk_bytes;
  }

  std::uint32_t pairs_[groups][4][4];
};

}  // namespace polygemm::skinny
