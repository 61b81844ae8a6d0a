// Most calls are tiny, and some take the program's own BLAS only tens of nanoseconds. Those whose
// matrices are surely the host's go straight on, without being decoded or checked.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>

#include "interop/blas/cost.hpp"
#include "interop/blas/engine_loader.hpp"
#include "interop/blas/entry.hpp"

namespace polygemm::drop_in {

/// `arguments` are addresses, as Fortran's are. It says no to a call in either layout, if the
/// engine might do more than pass it on.
[[gnu::always_inline]] inline bool goes_straight_on(const Symbol& symbol, const Next& next,
                                                    const Addresses& arguments) {
  const std::uintptr_t heap = engine().open_heap->load(std::memory_order_relaxed);
  if (heap == 0 || !next.is_namesake) return false;
  const Signature& signature = *symbol.signature;
  // A negative extent counts as a large one.
  const auto extent = [&](char role) -> std::int64_t {
    const int position = signature.position_of(role);
    std::uint64_t wide = 0;
    std::uint32_t narrow = 0;
    if (position == 0) return 0;
    if (symbol.integer_bytes == 4) {
      std::memcpy(&narrow, arguments[position - 1], sizeof narrow);
      return narrow;
    }
    std::memcpy(&wide, arguments[position - 1], sizeof wide);
    return static_cast<std::int64_t>(std::min<std::uint64_t>(wide, UINT32_MAX));
  };
  const std::int64_t side = std::max(extent('m'), extent('n'));
  if (!is_tiny(side, side, signature.has('k') ? extent('k') : side)) return false;
  const auto end = reinterpret_cast<std::uintptr_t>(sbrk(0));
  const auto is_in_heap = [&](char matrix) {
    const int position = signature.position_of(matrix);
    return position == 0 ||
           reinterpret_cast<std::uintptr_t>(arguments[position - 1]) - heap < end - heap;
  };
  return is_in_heap('A') && is_in_heap('B') && is_in_heap('C');
}

}  // namespace polygemm::drop_in
