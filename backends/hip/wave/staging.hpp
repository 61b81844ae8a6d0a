// A staging policy (see backends/common/warp/loop.hpp) with one stage of LDS.
//
// The largest tile fills 64 KiB of LDS, so the registers are the second stage. While the waves
// multiply tile t, an iteration does this beside them:
//
//   first quarter   read the fragments of t's second step; LDS is then free
//   barrier
//   middle half     write t + 1 from the registers, and reload them with t + 2
//   barrier
//   last quarter    read the fragments of the first step of t + 1
//
// So every load has about a whole iteration to arrive. A wave issues in order, and the compiler is
// held to this schedule so that each access overlaps a matrix instruction.
#pragma once

#include "backends/hip/wave/tile_copies.hpp"

namespace polygemm::wave {

template <class Geometry, class Mfma>
class RegisterStaging {
  using Copies = TileCopies<Geometry, Mfma>;
  static constexpr int sixteenth = Geometry::ticks / 16;

  static_assert(Geometry::Atom::steps == 2, "the second step's fragments must empty the stage");
  static_assert(Geometry::reads_per_step <= 3 * sixteenth);

 public:
  using Arguments = warp::Arguments;
  static constexpr int shared_bytes = Geometry::stage_bytes;
  static constexpr int period = 1;
  static constexpr int emptied_tick = 4 * sixteenth;
  static constexpr int filled_tick = 12 * sixteenth;

  POLYGEMM_DEVICE RegisterStaging(const warp::Arguments& arguments, const warp::BlockTile& tile,
                                  simt::Shared shared)
      : copies_(arguments, tile, shared), shared_(shared), depth_(tile.depth) {}

  [[nodiscard]] static POLYGEMM_DEVICE int stage_offset() { return 0; }

  [[nodiscard]] POLYGEMM_DEVICE auto rows_of_a(int wave, int atom) const {
    return copies_.a.reader(0, wave, atom);
  }
  [[nodiscard]] POLYGEMM_DEVICE auto rows_of_b(int wave, int atom) const {
    return copies_.b.reader(0, wave, atom);
  }

  static POLYGEMM_DEVICE constexpr warp::Window reads_during(int step) {
    const int begin = step == 0 ? 0 : filled_tick;
    return {begin, begin + 3 * sixteenth, Geometry::reads_per_step};
  }

  POLYGEMM_DEVICE void start() {
    copies_.start(0);
    simt::barrier();
  }

  static POLYGEMM_DEVICE void begin_iteration(int /*in_period*/) {}

  POLYGEMM_DEVICE void at(int tick) {
    meet_at(tick);
    move_at(tick);
  }

  static POLYGEMM_DEVICE void meet_at(int tick) {
    if (tick == emptied_tick || tick == filled_tick) simt::barrier();
  }

  POLYGEMM_DEVICE void move_at(int tick) {
    copies_.template offset_at<9 * sixteenth>(tick);
    for_items_at<Copies::moves, 7 * sixteenth>(tick - emptied_tick,
                                               [&](int index) { copies_.move(index, 0); });
    if (tick == Geometry::ticks - 2) copies_.a.advance();
    if (tick == Geometry::ticks - 1) copies_.b.advance();
  }

  static POLYGEMM_DEVICE void end_tick() { simt::hold_schedule(); }

  static POLYGEMM_DEVICE void finish() { simt::barrier(); }

  template <class Sums>
  POLYGEMM_DEVICE void conclude(Sums& sums) const {
    copies_.conclude(sums, depth_, shared_);
  }

 private:
  Copies copies_;
  simt::Shared shared_;
  int depth_;
};

}  // namespace polygemm::wave
