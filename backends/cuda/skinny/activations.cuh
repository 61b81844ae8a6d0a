// The two ways in which a step's activations meet the widened weights.
//
// Both have the rows at the start of the slot, and the same functions. The team's threads `fill`
// the slot, and each does `prepare` once its own copies have arrived. After the team's barrier, a
// warp makes an object of the slot, whose `multiply` takes the two halves of an atom.
#pragma once

#include <cstdint>

#include "backends/cuda/async.cuh"
#include "backends/cuda/mma/atoms.cuh"
#include "backends/cuda/skinny/copies.cuh"
#include "backends/cuda/skinny/table.hpp"
#include "backends/cuda/skinny/weights.cuh"
#include "backends/cuda/wgmma/instruction.cuh"

namespace polygemm::skinny {

inline constexpr int step_turns = step_depth / 16;
inline constexpr int activation_row_bytes = 2 * step_depth;

template <class Weights>
POLYGEMM_DEVICE void widen(const Weights (&halves)[2], int turn, std::uint32_t (&fragment)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) fragment[i] = halves[i % 2].pair(turn / 2, turn % 2 * 2 + i / 2);
}

/// For `mma.sync`. Each warp reads all of them into registers.
template <int RowCount, int Team>
class ActivationsInRegisters {
  static constexpr int groups = RowCount / 8;

 public:
  template <bool IsCut>
  static POLYGEMM_DEVICE void fill(std::uint32_t slot, const Rows& rows) {
    const int own = simt::thread_index() % (Team * simt::lanes);
    copy_rows<core::chunk_bytes, 2 * Team, RowCount, activation_row_bytes, IsCut>(
        slot + offset_of(own / 16, own % 16), rows, own / 16, own % 16 * core::chunk_bytes);
  }

  static POLYGEMM_DEVICE void prepare(simt::Shared /*shared*/, int /*slot*/) {}

  POLYGEMM_DEVICE ActivationsInRegisters(simt::Shared shared, int slot) {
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

/// For `wgmma`, whose team is a warpgroup. The instruction reads them from shared memory, so their
/// terms are put into the weights' order there. Each warp does that for the eights of rows that it
/// has copied. Such an eight is two swizzled boxes, each with half of the step.
template <int RowCount, int Team>
class ActivationsInShared {
  static constexpr int rows_at_once = 8 * Team;
  static_assert(Team == 4 && RowCount % rows_at_once == 0);

 public:
  template <bool IsCut>
  static POLYGEMM_DEVICE void fill(std::uint32_t slot, const Rows& rows) {
    // Kept through the main loop, these addresses would not fit the registers.
    const unsigned own = simt::anew(simt::thread_index());
    const int chunk = own % 16;
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      const int row = first_row_of(own) + 2 * pair + own / 16 % 2;
      copy_rows<core::chunk_bytes, rows_at_once, RowCount, activation_row_bytes, IsCut>(
          slot + offset_of(row, chunk), rows, row, chunk * core::chunk_bytes);
    }
  }

  static POLYGEMM_DEVICE void prepare(simt::Shared shared, int slot) {
    const unsigned own = simt::anew(simt::thread_index());
    const int eight = own / 8 % 4;
#pragma unroll
    for (int before = 0; before < RowCount; before += rows_at_once) {
      const int row = before + first_row_of(own) + own % 8;
      std::uint32_t pairs[4][4];
      __syncwarp();
#pragma unroll
      for (int lane = 0; lane < 4; ++lane)
        pair_up(shared.load<uint4>(slot + offset_of(row, 4 * lane + eight)), pairs[lane]);
      __syncwarp();
#pragma unroll
      for (int index = 0; index < 4; ++index) {
        shared.store(slot + offset_of(row, 4 * eight + index),
                     uint4{pairs[0][index], pairs[1][index], pairs[2][index], pairs[3][index]});
      }
    }
    cuda::fence_before_tma();
  }

  POLYGEMM_DEVICE ActivationsInShared(simt::Shared shared, int slot)
      : address_(shared.address_of(slot)) {}

  template <bool Adds, class Weights>
  POLYGEMM_DEVICE void multiply(const Weights (&halves)[2], float (&sums)[RowCount / 2]) const {
    std::uint32_t fragments[step_turns][4];
#pragma unroll
    for (int turn = 0; turn < step_turns; ++turn) {
      widen(halves, turn, fragments[turn]);
      if (turn % turns_at_once < turns_at_once - 1) continue;
      wgmma::begin_products();
#pragma unroll
      for (int own = turn + 1 - turns_at_once; own <= turn; ++own)
        wgmma::start_product_from_registers(sums, fragments[own], descriptor_of(own),
                                            Adds || own > 0);
    }
    wgmma::commit_products();
    wgmma::wait_for_products<0>();
#pragma unroll
    for (float& sum : sums) asm volatile("" : "+f"(sum));
  }

 private:
  /// So many instructions start together, and run while the next ones' weights are widened.
  static constexpr int turns_at_once = 2;
  static constexpr int box_bytes = 4 * activation_row_bytes;

  static POLYGEMM_DEVICE int first_row_of(unsigned thread) {
    return thread / simt::lanes % Team * 8;
  }
  static POLYGEMM_DEVICE int offset_of(unsigned row, unsigned chunk) {
    return (row / 8 * 2 + chunk / 8) * box_bytes +
           (row % 8 * 8 + (chunk ^ row) % 8) * core::chunk_bytes;
  }

  /// The address, the distance to the next eight rows, and the swizzle of 128 bytes.
  [[nodiscard]] POLYGEMM_DEVICE std::uint64_t descriptor_of(int turn) const {
    constexpr std::uint64_t layout = std::uint64_t{2 * box_bytes / 16} << 32 | std::uint64_t{1}
                                                                                   << 62;
    return layout | (address_ % (1 << 18) / 16 + (turn / 4 * box_bytes + turn % 4 * 32) / 16);
  }

  std::uint32_t address_;
};

}  // namespace polygemm::skinny
