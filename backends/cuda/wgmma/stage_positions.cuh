// A lane's metadata operands for the two sparse instructions of a stage.
#pragma once

#include <cstdint>

#include "backends/cuda/lane_maps.hpp"
#include "backends/cuda/wgmma/instruction.cuh"
#include "backends/cuda/wgmma/output.cuh"
#include "core/steps/portable/sparse_positions.hpp"

namespace polygemm::wgmma {

template <int ElementBytes>
class StagePositions {
 public:
  /// `k_tile` counts from the start of K.
  __device__ __forceinline__ void read(SharedAddress stage, unsigned warp, int k_tile) {
    const SharedAddress first = stage + warp * strip_rows * position_row_bytes +
                                (shares_a_word ? k_tile % 2 * position_row_bytes / 2 : 0);
    const auto word_at = [&](int row, int word) {
      return __float_as_uint(load_float(first + row * position_row_bytes + 4 * word));
    };
#pragma unroll
    for (int step = 0; step < count; ++step) {
      words_[step] = core::with_sound_padding(
          positions_operand<ElementBytes>(word_at, lane(), shares_a_word ? lane() / 2 % 2 : step));
    }
  }

  template <class Kinds, int Step, int Count>
  __device__ __forceinline__ void start_product(std::uint32_t (&sums)[Count], std::uint64_t a,
                                                std::uint64_t b, bool accumulate) const {
    start_sparse_product<Kinds, shares_a_word ? Step : 0>(sums, a, b, words_[Step % count],
                                                          accumulate);
  }

  /// Keeps the registers as they are until here, since products in flight may still read them.
  __device__ __forceinline__ void hold() const {
#pragma unroll
    for (const std::uint32_t word : words_) asm volatile("" ::"r"(word) : "memory");
  }

 private:
  /// With 16-bit elements one register serves both steps: two lanes of each four hold each step's
  /// positions, and the selector picks them.
  static constexpr bool shares_a_word = ElementBytes == 2;
  static constexpr int count = shares_a_word ? 1 : 2;

  std::uint32_t words_[count] = {};
};

}  // namespace polygemm::wgmma
