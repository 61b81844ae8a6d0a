// Lets the vector loop add its own splits of K, since a second launch would take the host longer
// than such a product takes the GPU. The thread block that finishes a tile's last split adds them
// all, in the order of `core::reduce_splits_at`. So nobody waits, and the bits do not depend on who
// was last.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/arrivals.hpp"
#include "backends/common/strided/arguments.hpp"
#include "backends/common/strided/numbers.hpp"
#include "core/steps/split_order.hpp"

namespace polygemm::strided {

/// A tile has `Count` sums, and thread t of the block stands for sum t modulo `Count`. All
/// `Threads` threads call each function together, and shared memory has a `Sum` for each.
template <class Sum, int Count, int Threads>
class Joining {
  /// The threads that share the totals of one sum, and the totals of each.
  static constexpr int sharers = core::lesser(Threads / Count, core::split_totals);
  static constexpr int own_totals = core::split_totals / sharers;
  /// So many splits of each total are loaded at once, which fills 32 registers.
  static constexpr int rounds = core::greater(128 / int{sizeof(Sum)} / own_totals, 1);

 public:
  /// To be called once the block has stored its partial sums, and is done with shared memory.
  static POLYGEMM_DEVICE bool arrives_last(std::uint64_t* counter, int splits,
                                           simt::Shared shared) {
    if (simt::warp() == 0) common::claim_counter(counter, splits);
    common::release_to_device();
    simt::barrier();
    if (simt::warp() == 0) {
      const bool is_last = common::counts_last(counter, splits);
      if (simt::lane() == 0) shared.store(0, is_last ? 1 : 0);
    }
    simt::barrier();
    if (shared.load<int>(0) == 0) return false;
    common::acquire_from_device();
    return true;
  }

  /// The thread's sum has `splits` partial sums, `stride` bytes apart. The first `Count` threads
  /// get the totals.
  static POLYGEMM_DEVICE Sum total_of(const std::byte* first, std::int64_t stride, int splits,
                                      simt::Shared shared) {
    // What follows from it would otherwise hold registers throughout the main loop.
    const int thread = simt::anew(simt::thread_index());
    const int sharer = thread / Count;
    Sum totals[own_totals] = {};
    first += sharer * stride;
    POLYGEMM_UNROLL_BY(1)
    for (int left = sharer < sharers ? splits - sharer : 0; left > 0;
         left -= rounds * core::split_totals) {
      Sum loaded[rounds * own_totals] = {};
      POLYGEMM_UNROLL
      for (int index = 0; index < rounds * own_totals; ++index, first += sharers * stride) {
        if (index * sharers < left) loaded[index] = core::load_global<Sum>(first, 0);
      }
      // A total is never a negative zero, so adding the zeros of the padding changes nothing.
      POLYGEMM_UNROLL
      for (int index = 0; index < rounds * own_totals; ++index)
        totals[index % own_totals] = totals[index % own_totals] + loaded[index];
    }
    Sum all{};
    POLYGEMM_UNROLL
    for (const Sum& own : totals) {
      simt::barrier();
      shared.store(thread * int{sizeof(Sum)}, own);
      simt::barrier();
      if (thread >= Count) continue;
      POLYGEMM_UNROLL_BY(8)
      for (int other = 0; other < sharers; ++other)
        all = all + shared.load<Sum>((other * Count + thread) * int{sizeof(Sum)});
    }
    return all;
  }
};

}  // namespace polygemm::strided
