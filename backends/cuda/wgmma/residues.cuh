// The epilogue of a product of residues, which stores each sum modulo the modulus of its matrix.
#pragma once

#include <cstdint>

#include "backends/cuda/wgmma/output.cuh"
#include "core/steps/emulation/moduli.hpp"

namespace polygemm::wgmma {

/// `corner` is where the warp's rows start in D.
template <int Count>
__device__ __forceinline__ void store_residues(const Arguments& arguments, Corner corner,
                                               const core::Reducer& residue_of,
                                               const std::uint32_t (&sums)[Count],
                                               WarpOutput<0>& output) {
  constexpr int strips = 2 * Count / swizzle_bytes;
  output.begin_tile(corner);
  if (corner.row >= arguments.epilogue.d.rows) return;
#pragma unroll
  for (int strip = 0; strip < strips; ++strip) {
    StripWords words = {};
#pragma unroll
    for (int i = 0; i < 4 * strip_words; ++i)
      words[i / 4] |= residue_of(static_cast<int>(sums[4 * strip_words * strip + i])) << i % 4 * 8;
    output.put<std::uint8_t, strips>(words, strip);
  }
}

}  // namespace polygemm::wgmma
