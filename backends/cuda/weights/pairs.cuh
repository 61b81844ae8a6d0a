// Widens weights to BF16 in the order in which wgmma takes them.
//
// The activations stay as TMA loads them, so K cannot be reordered. Of every eight terms, lane t of
// a quad must then supply terms 2 t and 2 t + 1. All four lanes load the same chunks, which shared
// memory broadcasts, and each picks out its own pair.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "polygemm/detail/codec.hpp"
#include "polygemm/format.hpp"

namespace polygemm::weights {

/// Unlike `__byte_perm`, this fills a byte with its source's sign if the selector's top bit is set.
__device__ __forceinline__ std::uint32_t permuted(std::uint32_t first, std::uint32_t second,
                                                  std::uint32_t selectors) {
  std::uint32_t result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(first), "r"(second), "r"(selectors));
  return result;
}

__device__ __forceinline__ std::uint32_t masked_and_flipped(std::uint32_t word, std::uint32_t mask,
                                                            std::uint32_t flips) {
  std::uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(word), "r"(mask), "r"(flips));
  return result;
}

__device__ __forceinline__ __nv_bfloat162 as_pair(std::uint32_t word) {
  return detail::bit_cast<__nv_bfloat162>(word);
}
__device__ __forceinline__ std::uint32_t as_word(__nv_bfloat162 pair) {
  return detail::bit_cast<std::uint32_t>(pair);
}

/// A run of one row's weights.
template <Element E>
struct Run {
  /// E2M1 comes out divided by two to this power.
  static constexpr int lost_bits = E == Element::e2m1 ? 126 : 0;

  /// For the halves of a pair of integers: 2^127, but 2^123 for a code in bits 4 to 7.
  static constexpr std::uint32_t gains = E == Element::i4 ? 0x7d007f00 : 0x7f007f00;

  /// A lane keeps these in registers.
  struct Constants {
    std::uint32_t selectors;
    std::uint32_t gains;
  };

  std::uint32_t words[size_bits(E)];

  /// What `pair` needs to know of lane `t` of a quad.
  static __device__ __forceinline__ std::uint32_t selectors_of(std::uint32_t t) {
    if constexpr (E == Element::e2m1) return 0x8000 + 0x1111 * t;
    if constexpr (E == Element::i4) return 0x4040 + 0x0101 * t;
    return E == Element::e4m3 ? 0x0010 + 0x0022 * t : 0x1100 + 0x2222 * t;
  }

  /// The lane's pair in one of the run's four eights.
  __device__ __forceinline__ __nv_bfloat162 pair(int eight, Constants constants) const {
    const std::uint32_t selectors = constants.selectors;
    const std::uint32_t own = size_bits(E) == 4
                                  ? permuted(words[eight], 0, selectors)
                                  : permuted(words[2 * eight % size_bits(E)],
                                             words[(2 * eight + 1) % size_bits(E)], selectors);
    if constexpr (E == Element::e2m1) {
      // The mask keeps the first code, the second's magnitude and a copy of its sign. One integer
      // multiply moves them all into BF16's fields, and no two of its terms overlap.
      return as_pair((own & 0x2070000f) * 0x1044 & 0x81c081c0);
    } else if constexpr (is_integer(E)) {
      // With its sign flipped, a code is its value plus an offset. BF16's numbers are evenly spaced
      // up to the code 255, so one FMA scales that and takes the offset away. It leaves the value
      // over 64.
      constexpr bool is_narrow = E == Element::i4;
      const std::uint32_t offset_codes = is_narrow
                                             ? masked_and_flipped(own, 0x00f0000f, 0x00800008)
                                             : masked_and_flipped(own, 0x00ff00ff, 0x00800080);
      return __hfma2(as_pair(offset_codes), as_pair(constants.gains),
                     as_pair(is_narrow ? 0xbe00be00 : 0xc000c000));
    } else {
      // FP8 goes through FP16, which keeps infinities and NaN. So few bits of the FP32 are set that
      // its upper half is the same number.
      std::uint32_t halves = own & 0xff00ff00;
      if constexpr (E == Element::e4m3)
        asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(static_cast<std::uint16_t>(own)));
      const float2 wide = __half22float2(detail::bit_cast<__half2>(halves));
      return as_pair(__byte_perm(__float_as_uint(wide.x), __float_as_uint(wide.y), 0x7632));
    }
  }

  __device__ __forceinline__ bool is_all_zeros() const {
    std::uint32_t any = 0;
#pragma unroll
    for (const std::uint32_t word : words) any |= word;
    return (any & (size_bits(E) == 4 ? 0x77777777 : 0x7f7f7f7f)) == 0;
  }
};

}  // namespace polygemm::weights
