// Reads 16-byte chunks of an operand from global memory, whatever its strides and alignment.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/shifted.hpp"
#include "backends/common/warp/geometry.hpp"
#include "core/steps/portable/access.hpp"

namespace polygemm::warp {

POLYGEMM_DEVICE int offset_in_chunk(const void* address) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) % core::chunk_bytes);
}

enum class Loads : std::uint8_t {
  chunks,
  shifted_chunks,  ///< Loads the two aligned chunks around each unaligned one.
  elements,
};

/// A tile's rows. Rows beyond the edge repeat the last one, and terms beyond K read as zeros.
template <int ElementBytes, Loads Kind>
struct GlobalRows {
  const ScaledMatrix& operand;
  const std::byte* data;
  int rows;
  int bytes;  ///< What is left of K, up to a tile's depth.

  template <class Chunk>
  [[nodiscard]] POLYGEMM_DEVICE Chunk load(int row, int byte) const {
    const std::byte* line = data + core::lesser(row, rows - 1) * operand.row_stride_bytes;
    Chunk chunk{};
    if constexpr (Kind == Loads::chunks) {
      if (byte < bytes) chunk = core::load_global<Chunk>(line + byte, 0);
    } else if constexpr (Kind == Loads::shifted_chunks) {
      chunk = load_shifted(line + byte, core::lesser(bytes - byte, core::chunk_bytes));
    } else {
      using Code = core::CodeOfSize<ElementBytes>;
      line += byte / ElementBytes * operand.k_stride_bytes;
      POLYGEMM_UNROLL
      for (int own = 0; own < core::chunk_bytes; own += ElementBytes) {
        const Code code = byte + own < bytes ? core::load_global<Code>(line, 0) : 0;
        chunk[own / 4] |= static_cast<std::uint32_t>(code) << own % 4 * 8;
        if constexpr (ElementBytes == 8) chunk[own / 4 + 1] = code >> 32;
        line += operand.k_stride_bytes;
      }
    }
    return chunk;
  }

 private:
  static POLYGEMM_DEVICE simt::Chunk load_shifted(const std::byte* from, int wanted) {
    const int shift = offset_in_chunk(from);
    simt::Chunk low{};
    simt::Chunk high{};
    if (wanted > 0) low = core::load_global<simt::Chunk>(from - shift, 0);
    if (shift + wanted > core::chunk_bytes) high = core::load_global<simt::Chunk>(from - shift, 1);
    simt::Chunk chunk = common::shifted(low, high, shift);
    POLYGEMM_UNROLL
    for (int word = 0; word < 4; ++word) {
      const int kept = core::greater(wanted - 4 * word, 0);
      chunk[word] &= kept < 4 ? (1U << 8 * kept) - 1 : ~0U;
    }
    return chunk;
  }
};

/// Whether the aligned chunks around the rows lie between the operand's first byte and its last.
POLYGEMM_DEVICE bool has_chunks_around(const ScaledMatrix& operand, const std::byte* first,
                                       int rows, int bytes) {
  const std::byte* const last = first + (rows - 1) * operand.row_stride_bytes + bytes - 1;
  return first - operand.data >= offset_in_chunk(first) &&
         last - operand.data + core::chunk_bytes - offset_in_chunk(last) <= operand.span_bytes;
}

/// Calls `read` with the fastest `GlobalRows` for `bytes` of each row, from term `k` on.
template <int ElementBytes, class Read>
POLYGEMM_DEVICE void with_global_rows(const ScaledMatrix& operand, const TileRows& rows, int k,
                                      int bytes, const Read& read) {
  const std::byte* const data = rows.data + k * operand.k_stride_bytes;
  if (operand.is_in_chunks && bytes % core::chunk_bytes == 0)
    return read(GlobalRows<ElementBytes, Loads::chunks>{operand, data, rows.count, bytes});
  if constexpr (ElementBytes == 2) {
    if (operand.span_bytes > 0 && has_chunks_around(operand, data, rows.count, bytes))
      return read(
          GlobalRows<ElementBytes, Loads::shifted_chunks>{operand, data, rows.count, bytes});
  }
  read(GlobalRows<ElementBytes, Loads::elements>{operand, data, rows.count, bytes});
}

}  // namespace polygemm::warp
