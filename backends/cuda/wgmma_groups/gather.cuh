// Brings an operand that TMA cannot load into a stage, element by element, from any strides. The
// consumers do this, because only they have the registers to keep enough loads in flight.
#pragma once

#include <cstdint>

#include "backends/cuda/simt.cuh"
#include "backends/cuda/wgmma_groups/memory.cuh"

namespace polygemm::wgmma::listed {

/// Writes the terms from `k` on as a K-major tile, with zeros after the last. Neighbouring lanes
/// take whichever elements are nearer in memory.
template <int ElementBytes>
__device__ __forceinline__ void gather_side(const Side& side, std::uint8_t* tile, int k, int depth,
                                            int warp) {
  using Code = core::CodeOfSize<ElementBytes>;
  constexpr int per_word = sizeof(std::uint32_t) / ElementBytes;
  // The warps cover a square of 32 rows by 32 words in four turns.
  constexpr int turns = warp_lanes / consumer_warps;
  constexpr int squares = ElementBytes;
  const auto own_lane = static_cast<int>(fresh_lane());
  const bool is_along_k = side.k_stride_bytes <= side.row_stride_bytes;
  const int rows = side.rows;
  const std::int64_t row_stride = side.row_stride_bytes;
  const std::int64_t k_stride = side.k_stride_bytes;
  const std::byte* const data = side.data + k * k_stride;
#pragma unroll 1
  for (int first = 0; first < rows; first += squares * warp_lanes) {
    const auto row_of = [&](int i) {
      return first + i / turns * warp_lanes +
             (is_along_k ? warp + i % turns * consumer_warps : own_lane);
    };
    const auto word_of = [&](int i) {
      return is_along_k ? own_lane : warp + i % turns * consumer_warps;
    };
    Code codes[squares * turns][per_word] = {};
#pragma unroll
    for (int i = 0; i < squares * turns; ++i) {
      const int term = word_of(i) * per_word;
      const std::byte* from = data + row_of(i) * row_stride + term * k_stride;
#pragma unroll
      for (int part = 0; part < per_word; ++part, from += k_stride) {
        if (row_of(i) < rows && term + part < depth - k)
          codes[i][part] = *reinterpret_cast<const Code*>(from);
      }
    }
#pragma unroll
    for (int i = 0; i < squares * turns; ++i) {
      std::uint32_t word = 0;
#pragma unroll
      for (int part = 0; part < per_word; ++part)
        word |= std::uint32_t{codes[i][part]} << 8 * ElementBytes * part;
      *reinterpret_cast<std::uint32_t*>(tile + swizzled(row_of(i), word_of(i) * sizeof word)) =
          word;
    }
  }
}

/// Both consumers call this when the stage is full of all that TMA brings.
template <int ElementBytes>
__device__ __forceinline__ void gather(const Job& job, Turn stage, int steps_left, int warp,
                                       int barrier) {
  const int k = (job.steps - steps_left) * (tile_k_bytes / ElementBytes);
#pragma unroll 1
  for (int which = 0; which < 2; ++which) {
    if (job.sides[which].load != Load::gathered) continue;
    gather_side<ElementBytes>(job.sides[which], memory().stages[stage.slot()] + which * a_bytes, k,
                              job.depth, warp);
  }
  fence_before_tma();
  __syncwarp();
  wait_at_if(true, barrier, consumer_threads);
}

}  // namespace polygemm::wgmma::listed
