// Stores one warp's finished rows of D to global memory by TMA, a strip at a time.
//
// All blocks finish their tiles together, and L2 takes microseconds to accept them. So a warp fills
// its two strips of shared memory, *holds* the other strips in spare registers, and starts its next
// tile. The held strips are stored one by one while the tensor cores work.
#pragma once

#include <cstdint>

#include "backends/cuda/async.cuh"
#include "backends/cuda/wgmma/arguments.hpp"

namespace polygemm::wgmma {

using namespace cuda;

/// A lane's share of a strip, in the order of the sums: 64 bytes, in codes of any size.
inline constexpr int strip_words = strip_bytes / warp_lanes / 4;
using StripWords = std::uint32_t[strip_words];

__device__ __forceinline__ int lane() { return static_cast<int>(threadIdx.x % warp_lanes); }

/// The lane's index, read again each time. Addresses derived from `lane` are hoisted out of the
/// tile loop, where they would occupy registers that the accumulators need.
__device__ __forceinline__ std::uint32_t fresh_lane() {
  std::uint32_t index;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(index));
  return index;
}

/// Calls `use` with `index` as a constant, by a binary search over inlined copies of it. This is
/// needed because registers cannot be indexed at run time.
template <int First, int End, int Step, class Use>
__device__ __forceinline__ void with_constant(int index, const Use& use) {
  constexpr int middle = First + (End - First) / Step / 2 * Step;
  if constexpr (middle == First) {
    use(First);
  } else if (index < middle) {
    with_constant<First, middle, Step>(index, use);
  } else {
    with_constant<middle, End, Step>(index, use);
  }
}

template <int MostHeld>
class WarpOutput {
 public:
  __device__ WarpOutput(const Arguments& arguments, SharedAddress strips)
      : arguments_(arguments), strips_(strips) {}

  /// No strip may still be held. `corner` is where the warp's rows start in D.
  __device__ __forceinline__ void begin_tile(Corner corner) {
    next_ = corner;
    if constexpr (MostHeld > 4) {
      // The shuffles let these lie in uniform registers, since the others are all taken.
      next_.batch = __shfl_sync(~0U, corner.batch, 0);
      next_.row = __shfl_sync(~0U, corner.row, 0);
    }
    held_count_ = sent_count_ = 0;
    free_held();
  }

  /// Tells the compiler that the registers for held strips were free until here.
  __device__ __forceinline__ void free_held() {
#pragma unroll
    for (StripWords& strip : held_) {
#pragma unroll
      for (std::uint32_t& word : strip) word = 0;
    }
  }

  /// Takes strip `index` of the tile's `Count`, in order. `index` must fold to a constant.
  template <class Code, int Count>
  __device__ __forceinline__ void put(const StripWords& words, int index) {
    constexpr int sent_at_once =
        Count - MostHeld > strips_per_warp ? Count - MostHeld : strips_per_warp;
    if (Count > 1 && index < strips_per_warp) return send_in_pair<Code>(words, index);
    if (index < sent_at_once) return send<Code>(words);
#pragma unroll
    for (int i = 0; i < strip_words; ++i) held_[index - sent_at_once][i] = words[i];
    ++held_count_;
  }

  /// The shuffles tell the compiler that the lanes agree, whichever paths they took to get here. It
  /// then keeps the next tile's loop in uniform registers.
  __device__ __forceinline__ void end_tile() {
    held_count_ = __shfl_sync(~0U, held_count_, 0);
    next_.col = __shfl_sync(~0U, next_.col, 0);
    strip_offset_bytes_ = __shfl_sync(~0U, strip_offset_bytes_, 0);
  }

  __device__ bool holds_strips() const { return MostHeld > 0 && sent_count_ != held_count_; }

  /// Sends the oldest held strip.
  __device__ __forceinline__ void send_held() {
    StripWords words;
    // Shifting the other strips down instead would put moves in every iteration of the loop over K.
    with_constant<0, MostHeld, 1>(sent_count_++, [&](int known) {
#pragma unroll
      for (int i = 0; i < strip_words; ++i) words[i] = held_[known][i];
    });
    if (arguments_.d_element_bytes == 2) {
      send<std::uint16_t>(words);
    } else {
      send<std::uint32_t>(words);
    }
  }

  __device__ __forceinline__ void send_all_held() {
#pragma unroll 1
    while (__builtin_expect(holds_strips(), 0)) send_held();
  }

  /// Waits until shared memory may be reused, or the block may exit.
  __device__ __forceinline__ void wait_until_idle() const { wait_for_stores<0>(); }

  template <class Code>
  __device__ __forceinline__ void fill_strip(const StripWords& words) const {
    const std::uint32_t own = fresh_lane();
#pragma unroll
    for (int piece = 0; piece < 4; ++piece) {
      const std::uint32_t four[] = {words[4 * piece], words[4 * piece + 1], words[4 * piece + 2],
                                    words[4 * piece + 3]};
      if constexpr (sizeof(Code) == 1) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const std::uint32_t byte = 32 * piece + 8 * i + 2 * (own % 4);
          store_half_word(in_strip(own / 4, byte), four[i]);
          store_half_word(in_strip(own / 4 + 8, byte), four[i] >> 16);
        }
      } else if constexpr (sizeof(Code) == 2) {
        store_matrices(in_strip(own % 16, 32 * piece + 16 * (own / 16)), four);
      } else {
        store_words(in_strip(own / 4, 32 * piece + 8 * (own % 4)), four[0], four[1]);
        store_words(in_strip(own / 4 + 8, 32 * piece + 8 * (own % 4)), four[2], four[3]);
      }
    }
  }

  template <class Code>
  __device__ __forceinline__ Code read_strip(int row, int col) const {
    return load_shared<Code>(in_strip(row, col * static_cast<int>(sizeof(Code))));
  }

 private:
  /// The swizzle permutes the 16-byte pieces of a row, as TMA expects and as the banks prefer.
  __device__ SharedAddress in_strip(std::uint32_t row, std::uint32_t byte) const {
    return strips_ + strip_offset_bytes_ + row * swizzle_bytes + (byte ^ (row % swizzle_rows * 16));
  }

  __device__ __forceinline__ void turn_to_next_strip() {
    strip_offset_bytes_ = (strip_offset_bytes_ + strip_bytes) % (strips_per_warp * strip_bytes);
  }

  template <class Code>
  __device__ __forceinline__ void store_strip() {
    store_box(arguments_.d_map, {next_.col, next_.row, next_.batch}, in_strip(0, 0),
              sizeof(Code) == 4 && arguments_.store == Store::add_by_tma);
    next_.col += swizzle_bytes / sizeof(Code);
  }

  template <class Code>
  __device__ __forceinline__ void send(const StripWords& words) {
    turn_to_next_strip();
    wait_for_stores<strips_per_warp - 1>();
    __syncwarp();
    fill_strip<Code>(words);
    fence_before_tma();
    __syncwarp();
    store_strip<Code>();
  }

  /// The first two strips of a tile share their fence.
  template <class Code>
  __device__ __forceinline__ void send_in_pair(const StripWords& words, int index) {
    if (index == 0) {
      wait_for_stores<0>();
      __syncwarp();
    }
    turn_to_next_strip();
    fill_strip<Code>(words);
    if (index == 0) return;
    fence_before_tma();
    __syncwarp();
#pragma unroll
    for (int strip = 0; strip < strips_per_warp; ++strip) {
      turn_to_next_strip();
      store_strip<Code>();
    }
  }

  const Arguments& arguments_;
  SharedAddress strips_;
  std::uint32_t strip_offset_bytes_ = 0;
  Corner next_{};  ///< Where the next strip goes.
  int held_count_ = 0;
  int sent_count_ = 0;  ///< The held strips that have been stored.
  StripWords held_[MostHeld > 0 ? MostHeld : 1] = {};
};

}  // namespace polygemm::wgmma
