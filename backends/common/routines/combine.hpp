// The kernel of a `CombineStep`. A square of the source, and one of its mirror image, pass through
// shared memory, so that the lanes follow the contiguous axis of each matrix.
#pragma once

#include "backends/common/routines/lanes.hpp"
#include "backends/common/routines/table.hpp"
#include "core/base/layout.hpp"
#include "core/steps/portable/routine_elements.hpp"

namespace polygemm::routines {

template <Element E>
class Combine {
  using Combining = core::Combining<E>;
  using Value = typename Combining::Value;
  static constexpr int side = combined_side;
  static constexpr int each = side * side / block_threads;
  /// The padding spreads a column over the banks.
  static constexpr int square_bytes = side * (side + 1) * size_bytes(E);

 public:
  using Step = core::CombineStep;
  static constexpr int shared_bytes = 2 * square_bytes;

  static POLYGEMM_DEVICE void run(const Step& step, simt::Shared shared) {
    const Matrix& d = step.destination;
    const std::int64_t down = core::ceil_div(d.rows, side);
    const std::int64_t across = core::ceil_div(d.cols, side);
    POLYGEMM_UNROLL_BY(1)
    for (std::int64_t index = simt::block_index(); index < d.batch * down * across;
         index += simt::block_count()) {
      const std::int64_t column = index / down;
      const std::int64_t batch = d.batch == 1 ? 0 : column / across;
      const core::Position first{batch, (index - column * down) * side,
                                 (column - batch * across) * side};
      if (!step.writes_only_lower || first.col <= first.row) run_square(step, first, shared);
    }
  }

 private:
  struct Place {
    int row;
    int col;

    [[nodiscard]] POLYGEMM_DEVICE int offset() const {
      return (row * (side + 1) + col) * size_bytes(E);
    }
    [[nodiscard]] POLYGEMM_DEVICE core::Position from(core::Position first) const {
      return {first.batch, first.row + row, first.col + col};
    }
  };

  static POLYGEMM_DEVICE Place place_of(int turn, bool goes_down) {
    const int along = simt::thread_index() % side;
    const int line = simt::thread_index() / side + turn * (block_threads / side);
    return goes_down ? Place{along, line} : Place{line, along};
  }

  static POLYGEMM_DEVICE void run_square(const Step& step, core::Position first,
                                         simt::Shared shared) {
    const Combining combining{step};
    const bool reads_down = core::runs_down_columns(step.source);
    const bool writes_down = core::runs_down_columns(step.destination);
    Value own[each];
    Value image[each];
    typename Combining::Wide before[each];
    POLYGEMM_UNROLL
    for (int turn = 0; turn < each; ++turn) {
      own[turn] = combining.own(place_of(turn, reads_down).from(first));
      image[turn] = combining.image(place_of(turn, !reads_down).from(first));
      before[turn] = combining.before(place_of(turn, writes_down).from(first));
    }
    POLYGEMM_UNROLL
    for (int turn = 0; turn < each; ++turn) {
      store_entry(shared, place_of(turn, reads_down).offset(), own[turn]);
      store_entry(shared, square_bytes + place_of(turn, !reads_down).offset(), image[turn]);
    }
    simt::barrier();
    POLYGEMM_UNROLL
    for (int turn = 0; turn < each; ++turn) {
      const Place place = place_of(turn, writes_down);
      combining.finish(place.from(first), load_entry<Value>(shared, place.offset()),
                       load_entry<Value>(shared, square_bytes + place.offset()), before[turn]);
    }
    simt::barrier();
  }
};

}  // namespace polygemm::routines
