// Copies from global to shared memory, which are asynchronous where the GPU can make them so.
#pragma once

#include <cstddef>

#include "backends/common/simt.hpp"
#include "core/steps/portable/access.hpp"

namespace polygemm::strided {

struct Copy {
  const std::byte* from;
  int to;
  bool is_wanted = true;
};

/// Several loads come before their stores, so that their latencies overlap.
template <class Unit, class Next>
POLYGEMM_DEVICE void copy_through_registers(simt::Shared shared, int count, Next& next) {
  constexpr int at_once = sizeof(Unit) > 4 ? 4 : 8;
  POLYGEMM_UNROLL_BY(1)
  for (; count > 0; count -= at_once) {
    Unit units[at_once] = {};
    int places[at_once];
    POLYGEMM_UNROLL
    for (int index = 0; index < at_once; ++index) {
      const Copy copy = next();
      places[index] = index < count && copy.is_wanted ? copy.to : -1;
      if (places[index] >= 0) units[index] = core::load_global<Unit>(copy.from, 0);
    }
    POLYGEMM_UNROLL
    for (int index = 0; index < at_once; ++index) {
      if (places[index] >= 0) shared.store(places[index], units[index]);
    }
  }
}

/// Makes `count` copies of a `Unit`, each of which the next call of `next` describes. Their data
/// can be read only after `simt::commit_copies`, `simt::await_copies` and a barrier.
template <class Unit, int Unrolled = 8, class Next>
POLYGEMM_DEVICE void copy_units(simt::Shared shared, int count, Next next) {
  if constexpr (simt::copies_async && sizeof(Unit) >= 4) {
    POLYGEMM_UNROLL_BY(Unrolled)
    for (; count > 0; --count) {
      const Copy copy = next();
      if (copy.is_wanted) simt::copy_async<sizeof(Unit)>(shared, copy.to, copy.from);
    }
  } else {
    copy_through_registers<Unit>(shared, count, next);
  }
}

/// A loop may read the padding beyond a matrix's edge without having written it, since that feeds
/// only sums which are never stored. An emulator would call this a fault, so there it is filled
/// with NaN, which would show in any result that it reached.
template <int Threads>
POLYGEMM_DEVICE void declare_padding(simt::Shared shared, int bytes) {
  if constexpr (simt::checks_shared_memory) {
    for (int at = simt::thread_index() * core::chunk_bytes; at < bytes;
         at += Threads * core::chunk_bytes)
      shared.store(at, simt::Chunk{~0U, ~0U, ~0U, ~0U});
    simt::barrier();
  }
}

}  // namespace polygemm::strided
