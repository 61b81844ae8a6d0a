// The main loop for two stages of LDS. It serves gfx950's narrow elements, whose tiles load
// straight to LDS, and every kernel with block scales.
//
// The largest tile is 256 x 256. Its eight waves have 128 x 64 sums each, and two of them share a
// SIMD, so one multiplies while the other waits. That leaves no registers for two whole sets of
// fragments, as backends/common/warp/loop.hpp holds. Here each fragment is read a fixed `lead`
// before the first instruction that needs it, and lives no longer than its last.
//
// A *tick* is one matrix instruction. A stage has the rows of A, those of B, and then the scales.
// An iteration has one barrier, `lead` ticks before its end, when a wave has read all of tile t:
//
//   before it   each wave waits for its own share of tile t + 1
//   after it    it reads from t + 1, and refills the stage of t with t + 2 during half an iteration
#pragma once

#include <type_traits>
#include <utility>

#include "backends/common/warp/loop.hpp"
#include "backends/hip/wave/half_epilogue.hpp"
#include "backends/hip/wave/scaling.hpp"

namespace polygemm::wave {

template <class Geometry, class Mfma>
class TwoStageLoop {
  using Atom = typename Geometry::Atom;
  using Tiles = TileCopies<Geometry, Mfma>;
  using Scaling = ScalingOf<Geometry, Mfma>;
  using Scales = typename Scaling::Copies;
  static constexpr int atoms_m = Geometry::atoms_m;
  static constexpr int atoms_n = Geometry::atoms_n;
  static constexpr int steps = Atom::steps;
  static constexpr int stage_bytes = Geometry::stage_bytes + Scales::bytes;

  static constexpr int row_ticks = atoms_n * Atom::parts;
  static constexpr int step_ticks = atoms_m * row_ticks;
  static constexpr int ticks = steps * step_ticks;
  /// About the time that a read of LDS takes. A scale for each column leaves fewer registers.
  static constexpr int lead_cycles = sizeof(typename Scaling::OfB) > warp::word_bytes ? 128 : 160;
  static constexpr int lead =
      core::lesser(core::ceil_div(lead_cycles, Mfma::cycles), ticks - row_ticks);
  /// A fragment cannot be read again before its last use.
  static constexpr int b_lead = core::lesser(lead, ticks - step_ticks + row_ticks - Atom::parts);
  static constexpr int barrier_tick = ticks - lead - 1;
  /// Unsigned bytes have more work, so their moves take longer, and follow one chunk's offsets.
  static constexpr int moving_ticks = Mfma::has_unsigned ? ticks * 13 / 16 : ticks / 2;
  static constexpr int first_move =
      Mfma::has_unsigned ? core::ceil_div(2 * moving_ticks, Tiles::moves) : 0;
  static constexpr int last_move = core::greater(first_move + moving_ticks - 1, ticks * 3 / 4 + 1);
  static_assert(first_move + moving_ticks <= ticks);

 public:
  using Arguments = warp::Arguments;
  static constexpr int threads = Geometry::threads;
  static constexpr int per_processor = Geometry::per_processor;
  static constexpr int shared_bytes = 2 * stage_bytes;
  static_assert(shared_bytes >= warp::WarpEpilogue<Geometry>::shared_bytes);

  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    if (!core::holds(arguments.predicate)) return;
    const warp::BlockTile tile = warp::own_tile<Geometry>(arguments);
    if (Geometry::span_step > 0 && tile.depth == 0) return;
    WaveSums<Geometry> sums = {};
    TwoStageLoop(arguments, tile, shared).multiply(sums, tile.depth);
    if (!finish_in_halves<Geometry>(arguments, tile, shared, sums))
      warp::EpilogueOf<Geometry>(arguments, tile, shared).finish(sums);
  }

 private:
  POLYGEMM_DEVICE TwoStageLoop(const Arguments& arguments, const warp::BlockTile& tile,
                               simt::Shared shared)
      : tiles_(arguments, tile, shared), scales_(arguments, tile, shared), shared_(shared) {}

  POLYGEMM_DEVICE void multiply(WaveSums<Geometry>& sums, int depth) {
    scales_.load_last();
    tiles_.start(0);
    scales_.write_last(Geometry::stage_bytes);
    // The loop begins as an iteration ends.
    meet();
    for_each_tick<barrier_tick>([&](auto tick) { feed<tick>(); },
                                std::make_integer_sequence<int, ticks - barrier_tick>());
    int k_tiles = core::ceil_div(depth, Geometry::tile_k);
    POLYGEMM_UNROLL_BY(1)
    do {
      for_each_tick<0>(
          [&](auto tick) {
            if constexpr (tick == barrier_tick) meet();
            issue<tick>(sums);
            feed<tick>();
          },
          std::make_integer_sequence<int, ticks>());
    } while (--k_tiles > 0);
    scaling_.settle(sums);
    // Loads beyond the last tile still write zeros, where the epilogue is about to work.
    meet();
    tiles_.conclude(sums, depth, shared_);
  }

  template <int First, class Body, int... Index>
  static POLYGEMM_DEVICE void for_each_tick(const Body& body,
                                            std::integer_sequence<int, Index...> /*indices*/) {
    ((body(std::integral_constant<int, First + Index>()), simt::hold_schedule()), ...);
  }

  template <int Tick>
  POLYGEMM_DEVICE void issue(WaveSums<Geometry>& sums) {
    constexpr int step = Tick / step_ticks;
    constexpr int atom = Tick % step_ticks / Atom::parts;
    scaling_.multiply(sums, a_[step][atom / atoms_n], b_[step][atom % atoms_n],
                      {atom, {step, Tick % Atom::parts}});
  }

  /// All that follows a tick's instruction.
  template <int Tick>
  POLYGEMM_DEVICE void feed() {
    if constexpr (Tick == barrier_tick) reading_ ^= stage_bytes;
    constexpr int a_ticks = Tiles::A::atoms_together * row_ticks;
    constexpr int for_a = (Tick + 1 + lead) % ticks;
    if constexpr (for_a % a_ticks == 0) {
      constexpr int step = for_a / step_ticks;
      constexpr int first = for_a % step_ticks / row_ticks;
      POLYGEMM_UNROLL
      for (int atom = first; atom < first + Tiles::A::atoms_together; ++atom)
        a_[step][atom] = {Atom::read_a(tiles_.a.reader(reading_, wave_, atom), step),
                          scales_of<true>(step, atom)};
    }
    constexpr int b_ticks = Tiles::B::atoms_together * Atom::parts;
    constexpr int for_b = (Tick + 1 + b_lead) % ticks;
    if constexpr (for_b % step_ticks < row_ticks && for_b % b_ticks == 0) {
      constexpr int step = for_b / step_ticks;
      constexpr int first = for_b % step_ticks / Atom::parts;
      POLYGEMM_UNROLL
      for (int atom = first; atom < first + Tiles::B::atoms_together; ++atom) {
        b_[step][atom].values = Atom::read_b(tiles_.b.reader(reading_, wave_, atom), step);
        b_[step][atom].scales = scales_of<false>(step, atom);
      }
    }
    constexpr int next = (Tick + 1) % ticks;
    if constexpr (next % a_ticks == 0)
      Tiles::A::untangle(&a_[next / step_ticks][next % step_ticks / row_ticks]);
    if constexpr (next % step_ticks < row_ticks && next % b_ticks == 0)
      Tiles::B::untangle(&b_[next / step_ticks][next % step_ticks / Atom::parts]);
    constexpr int since_barrier = (Tick + ticks - barrier_tick) % ticks;
    const int writing = reading_ ^ stage_bytes;
    tiles_.template offset_at<moving_ticks>(since_barrier);
    for_items_at<Scales::moves + Tiles::moves, moving_ticks>(
        since_barrier - first_move, [&](int index) {
          index < Scales::moves ? scales_.move(index, writing + Geometry::stage_bytes)
                                : tiles_.move(index - Scales::moves, writing);
        });
    if constexpr (since_barrier == ticks * 5 / 8 + 1) tiles_.a.advance();
    if constexpr (since_barrier == core::lesser(last_move, ticks - 1)) tiles_.b.advance();
  }

  template <bool IsA>
  [[nodiscard]] POLYGEMM_DEVICE auto scales_of(int step, int atom) const {
    return Scaling::template read<IsA>(shared_, reading_ + Geometry::stage_bytes, step, atom);
  }

  static POLYGEMM_DEVICE void meet() {
    if constexpr (Mfma::loads_to_lds) simt::await_loads_to_lds();
    simt::barrier();
    simt::hold_schedule();
  }

  Tiles tiles_;
  Scales scales_;
  Scaling scaling_{};
  simt::Shared shared_;
  int wave_ = simt::same_in_warp(simt::warp());
  int reading_ = stage_bytes;  ///< The stage's offset.
  Scaled<typename Atom::A, typename Scaling::OfA> a_[steps][atoms_m] = {};
  Scaled<typename Atom::B, typename Scaling::OfB> b_[steps][atoms_n] = {};
};

}  // namespace polygemm::wave
