// Copies rows to shared memory by `cp.async`, in groups that one warp waits for.
#pragma once

#include <cstdint>

#include "backends/common/simt.hpp"
#include "core/steps/portable/access.hpp"

namespace polygemm::skinny {

struct Rows {
  const std::uint8_t* data;
  std::int64_t stride_bytes;
  int count;
  int bytes;  ///< The bytes left in each row.
};

template <int Size>
POLYGEMM_DEVICE void copy_whole(std::uint32_t to, const void* from) {
  if constexpr (Size == core::chunk_bytes) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to), "l"(from)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from), "n"(Size)
                 : "memory");
  }
}

/// Copies the first `bytes`, which may be none, and zeroes the rest.
template <int Size>
POLYGEMM_DEVICE void copy_padded(std::uint32_t to, const void* from, int bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(Size),
               "r"(bytes)
               : "memory");
}

/// A lane's copies: `Size` bytes from `first_byte` of every `Apart`th row from `first_row`, of up
/// to `MostRows`, which lie `Pitch` bytes apart in shared memory.
template <int Size, int Apart, int MostRows, int Pitch, bool IsCut>
POLYGEMM_DEVICE void copy_rows(std::uint32_t to, const Rows& rows, int first_row, int first_byte) {
  const std::uint8_t* from = rows.data + first_row * rows.stride_bytes;
  const int left = rows.count - first_row;
  if constexpr (IsCut) {
    const int bytes = max(min(rows.bytes - first_byte, Size), 0);
#pragma unroll 1
    for (int row = 0; row < left; row += Apart) {
      copy_padded<Size>(to + row * Pitch,
                        from + row * rows.stride_bytes + (bytes > 0 ? first_byte : 0), bytes);
    }
  } else {
    from += first_byte;
#pragma unroll
    for (int row = 0; row < MostRows; row += Apart, from += Apart * rows.stride_bytes) {
      if (row < left) copy_whole<Size>(to + row * Pitch, from);
    }
  }
}

POLYGEMM_DEVICE void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int StillInFlight>
POLYGEMM_DEVICE void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(StillInFlight) : "memory");
}

}  // namespace polygemm::skinny
