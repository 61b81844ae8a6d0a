// Which lane supplies which 2:4 positions and block scales to an instruction. These are plain
// functions, so that the tests can compare them with the published layouts.
#pragma once

#include <cstdint>

#include "polygemm/detail/portability.hpp"

namespace polygemm::cuda {

/// The metadata operand of `mma.sp` or `wgmma.sp` for a warp's 16 rows and the `step`th 32 bytes of
/// kept values. `word_at(row, word)` reads the rows' positions. With 16-bit elements, the selector
/// picks the first or the second pair of each four lanes, and the other pair's operand is not used.
template <int ElementBytes, class WordAt>
POLYGEMM_HD std::uint32_t positions_operand(const WordAt& word_at, int lane, int step) {
  const int row = lane / 4;
  if constexpr (ElementBytes == 1) {
    return word_at(row + lane % 2 * 8, 2 * step + lane / 2 % 2);
  } else {
    const int shift = lane % 2 * 16;
    return (word_at(row, step) >> shift & 0xffffU) | word_at(row + 8, step) >> shift << 16;
  }
}

/// One register of scales serves 32 rows of a block-scaled `mma.sync`, whose selector picks 16 of
/// them for A, and 8 for B.
POLYGEMM_HD constexpr int row_of_scales(int lane) { return lane % 4 * 8 + lane / 4; }

}  // namespace polygemm::cuda
