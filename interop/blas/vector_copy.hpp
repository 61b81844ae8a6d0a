// A call of `scopy`, `dcopy`, `ccopy` or `zcopy`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace polygemm::drop_in {

struct VectorCopy {
  std::int64_t count;
  int element_bytes;
  const std::byte* from;  ///< These two are of the elements that are copied first.
  std::byte* to;
  std::int64_t from_stride;  ///< In bytes.
  std::int64_t to_stride;

  void copy(std::int64_t first, std::int64_t end) const {
    switch (element_bytes) {
      case 4: return copy_each<4>(first, end);
      case 8: return copy_each<8>(first, end);
      default: return copy_each<16>(first, end);
    }
  }

 private:
  template <std::size_t Bytes>
  void copy_each(std::int64_t first, std::int64_t end) const {
    // The stores could alias the members, but not a local copy of them.
    const VectorCopy own = *this;
    for (std::int64_t index = first; index < end; ++index)
      std::memmove(own.to + index * own.to_stride, own.from + index * own.from_stride, Bytes);
  }
};

}  // namespace polygemm::drop_in
