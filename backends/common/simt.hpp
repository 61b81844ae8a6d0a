// What shared kernels need from the machine that runs them. Each module names a header of its own
// in POLYGEMM_SIMT_HEADER, which defines, in `polygemm::simt`:
//
//   lanes                        the threads of a warp, which AMD calls a wave
//   thread_index, block_index, block_count
//   same_in_warp                 passes on a value that all lanes of a warp share
//   anew                         passes on a value, and may keep what is made of it inside its loop
//   as_global                    passes on a pointer to global memory, and may tell the compiler so
//   prefetch                     may ask the cache for a line of global memory
//   barrier, warp_barrier        which also order accesses to shared memory
//   Shared                       a block's shared memory, with `load` and `store` at byte offsets
//   Chunk                        16 aligned bytes, indexed as four words
//   shuffle_xor, raise_to        an exchange between lanes, and an atomic maximum
//   from_f16, to_f16, to_bf16    conversions that round as the shared codec does
//   to_half_pair                 only with POLYGEMM_CONVERTS_PAIRS: two of either at once
//   rounds_to_fp8, to_fp8_pair   whether it has one for OCP FP8 too, and that
//
// It also defines the function qualifier POLYGEMM_DEVICE, and the loop hints POLYGEMM_UNROLL and
// POLYGEMM_UNROLL_BY(count).
#pragma once

#include <cstdint>

#include POLYGEMM_SIMT_HEADER

namespace polygemm::simt {

POLYGEMM_DEVICE int lane() { return thread_index() % lanes; }
POLYGEMM_DEVICE int warp() { return thread_index() / lanes; }

#ifndef POLYGEMM_CONVERTS_PAIRS
/// The first is in the low half.
template <bool IsF16>
POLYGEMM_DEVICE std::uint32_t to_half_pair(float first, float second) {
  if constexpr (IsF16) return to_f16(first) | std::uint32_t{to_f16(second)} << 16;
  return to_bf16(first) | std::uint32_t{to_bf16(second)} << 16;
}
#endif

}  // namespace polygemm::simt
