// Reads chunks of a panel from global memory, whatever its strides and alignment.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/access.hpp"
#include "backends/common/warp/geometry.hpp"

namespace polygemm::warp {

/// A tile's rows. Those past the edge repeat the last, and K ends in zeros.
template <int ElementBytes, bool InChunks>
struct GlobalRows {
  const Panel& panel;
  const std::byte* data;
  int rows;
  int bytes;  ///< What is left of K, up to a tile's depth.

  template <class Chunk>
  [[nodiscard]] POLYGEMM_DEVICE Chunk load(int row, int byte) const {
    const std::byte* line = data + common::lesser(row, rows - 1) * panel.row_stride_bytes;
    Chunk chunk{};
    if constexpr (InChunks) {
      if (byte < bytes) chunk = common::load_global<Chunk>(line + byte, 0);
    } else {
      using Code = common::CodeOfSize<ElementBytes>;
      line += byte / ElementBytes * panel.k_stride_bytes;
      POLYGEMM_UNROLL
      for (int own = 0; own < common::chunk_bytes; own += ElementBytes) {
        const Code code = byte + own < bytes ? common::load_global<Code>(line, 0) : 0;
        chunk[own / 4] |= static_cast<std::uint32_t>(code) << own % 4 * 8;
        if constexpr (ElementBytes == 8) chunk[own / 4 + 1] = code >> 32;
        line += panel.k_stride_bytes;
      }
    }
    return chunk;
  }
};

/// Calls `read` with the fastest `GlobalRows` for `bytes` of each row, from term `k` on.
template <int ElementBytes, class Read>
POLYGEMM_DEVICE void with_global_rows(const Panel& panel, const TileRows& rows, int k, int bytes,
                                      const Read& read) {
  const std::byte* const data = rows.data + k * panel.k_stride_bytes;
  if (panel.is_in_chunks && bytes % common::chunk_bytes == 0) {
    read(GlobalRows<ElementBytes, true>{panel, data, rows.count, bytes});
  } else {
    read(GlobalRows<ElementBytes, false>{panel, data, rows.count, bytes});
  }
}

}  // namespace polygemm::warp
