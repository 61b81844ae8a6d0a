// How the excesses of rows are merged, reported and judged.
#pragma once

#include <cstdint>

#include "core/base/tiling.hpp"
#include "core/steps/portable/access.hpp"
#include "core/steps/row_shift_steps.hpp"

namespace polygemm::core {

POLYGEMM_HD std::uint32_t bits_of(Excess excess) { return detail::bit_cast<std::uint32_t>(excess); }

POLYGEMM_HD Excess excess_from(std::uint32_t bits) {
  const auto byte = [bits](int index) { return static_cast<std::uint8_t>(bits >> 8 * index); };
  return {byte(0), byte(1), byte(2), byte(3)};
}

POLYGEMM_HD Excess merged(Excess first, Excess second) {
  return {greater(first.below_in_a, second.below_in_a),
          greater(first.below_in_b, second.below_in_b), greater(first.above, second.above),
          greater(first.state, second.state)};
}

/// Whether a sum over rows with this excess could be wrong. It never turns false as more rows are
/// merged in.
POLYGEMM_HD bool exceeds(Excess excess, const ExcessLimit& limit) {
  if (!limit.is_shared) return bits_of(excess) != 0;
  return excess.state == Excess::unfit || ((limit.is_strict || excess.state == Excess::lowered) &&
                                           excess.below_in_a + excess.below_in_b > limit.below);
}

/// The excess in a word of a `ShiftReport`. A word with another call's tag has none.
POLYGEMM_HD Excess excess_in(std::uint64_t word, std::uint64_t alarm) {
  const bool is_own = word >> 32 == (alarm & 0xffffffff);
  return excess_from(is_own ? static_cast<std::uint32_t>(word) : 0U);
}

/// Atomically replaces `*word` with `wanted` if it is `expected`, and returns what it was.
POLYGEMM_HD std::uint64_t compare_and_swap(std::uint64_t* word, std::uint64_t expected,
                                           std::uint64_t wanted) {
  watch_access(word, sizeof *word, true);
#ifdef __CUDA_ARCH__
  return atomicCAS(reinterpret_cast<unsigned long long*>(word), expected, wanted);
#else
  __atomic_compare_exchange_n(word, &expected, wanted, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
#endif
}

POLYGEMM_HD std::uint64_t load_contended(const std::uint64_t* word) {
  watch_access(word, sizeof *word, false);
#ifdef __CUDA_ARCH__
  return __ldcg(word);
#else
  return __atomic_load_n(word, __ATOMIC_RELAXED);
#endif
}

/// Merges a row's excess into that of all rows. The last row to change the total sees all of it, so
/// the verdict needs no launch of its own, and does not depend on the order of the rows.
POLYGEMM_HD void report(const RowShifts& shifts, Excess own) {
  if (bits_of(own) == 0) return;
  const ShiftReport& to = shifts.report;
  for (std::uint64_t seen = load_contended(to.excess);;) {
    const Excess total = merged(excess_in(seen, to.alarm), own);
    const std::uint64_t wanted = to.alarm << 32 | bits_of(total);
    const std::uint64_t found = wanted == seen ? seen : compare_and_swap(to.excess, seen, wanted);
    if (found == seen) {
      const bool is_doubt = to.doubt != nullptr && total.state != Excess::unfit;
      if (exceeds(total, shifts.rule.limit))
        store_agreed(is_doubt ? to.doubt : to.verdict, 0, to.alarm);
      return;
    }
    seen = found;
  }
}

}  // namespace polygemm::core
