// Unaligned data can be loaded at full width, as the aligned chunks around it.
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/simt.hpp"

namespace polygemm::common {

/// The 16 bytes that start `shift` bytes into two neighbouring chunks.
POLYGEMM_DEVICE simt::Chunk shifted(simt::Chunk low, simt::Chunk high, int shift) {
  std::uint32_t words[] = {low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
  POLYGEMM_UNROLL
  for (int distance = 2; distance > 0; distance /= 2) {
    POLYGEMM_UNROLL
    for (int i = 0; i < 6; ++i) {
      const std::uint32_t near = words[i];
      const std::uint32_t far = words[i + distance];
      words[i] = (shift & 4 * distance) != 0 ? far : near;
    }
  }
  simt::Chunk result{};
  POLYGEMM_UNROLL
  for (int i = 0; i < 4; ++i) {
    const std::uint64_t pair = std::uint64_t{words[i + 1]} << 32 | words[i];
    result[i] = static_cast<std::uint32_t>(pair >> (shift & 3) * 8);
  }
  return result;
}

}  // namespace polygemm::common
