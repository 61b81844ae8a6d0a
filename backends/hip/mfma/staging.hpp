// AMD's staging policy: wide buffer loads into registers, and from there into one stage of LDS.
//
// The largest tile fills the 64 KiB of LDS, so the registers are the second stage. While the waves
// multiply tile t, an iteration does this beside them:
//
//   first quarter   read the fragments of t's second step; LDS is then free
//   barrier
//   middle half     write t + 1 from the registers, reloading each at once with its part of t + 2
//   barrier
//   last quarter    read the fragments of the first step of t + 1
//
// So every load has a whole iteration to arrive. A wave issues in order, and the compiler is held
// to this schedule so that each access overlaps a matrix instruction. The last, partial tile of K
// goes first, so that the loads in the loop are all whole.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/warp/geometry.hpp"

namespace polygemm::mfma {

inline constexpr int whole_buffer = 0x7fffffff;

template <class Geometry>
class RegisterStaging {
  static constexpr int per_row = warp::tile_k_bytes / core::chunk_bytes;
  static constexpr int rows_at_once = Geometry::threads / per_row;
  static constexpr int a_copies = Geometry::tile_m / rows_at_once;
  static constexpr int copies = a_copies + Geometry::tile_n / rows_at_once;
  static constexpr int sixteenth = Geometry::ticks / 16;

  static_assert(Geometry::Atom::steps == 2, "the second step's fragments must empty the stage");
  static_assert(rows_at_once % Geometry::Atom::m == 0, "each copy must see the same swizzle");
  static_assert(Geometry::reads_per_step <= 3 * sixteenth && copies <= 6 * sixteenth);

 public:
  using Arguments = warp::Arguments;
  static constexpr int shared_bytes = Geometry::stage_bytes;
  static constexpr int period = 1;
  static constexpr int emptied_tick = 4 * sixteenth;
  static constexpr int filled_tick = 12 * sixteenth;

  POLYGEMM_DEVICE RegisterStaging(const warp::Arguments& arguments, const warp::BlockTile& tile,
                                  simt::Shared shared)
      : shared_(shared),
        a_(tile.a.data),
        b_(tile.b.data),
        depth_(tile.depth),
        tiles_left_((tile.depth - 1) / Geometry::tile_k) {
    POLYGEMM_UNROLL
    for (int copy = 0; copy < copies; ++copy) {
      const bool of_a = copy < a_copies;
      // Rows past the edge repeat the last one. What they feed is never stored.
      const int row = core::lesser(own_row() + (of_a ? copy : copy - a_copies) * rows_at_once,
                                   (of_a ? tile.a : tile.b).count - 1);
      const auto stride = (of_a ? arguments.a : arguments.b).row_stride_bytes;
      offsets_[copy] = row * static_cast<std::uint32_t>(stride) + own_byte();
    }
  }

  [[nodiscard]] static POLYGEMM_DEVICE int stage_offset() { return 0; }

  static POLYGEMM_DEVICE constexpr warp::Window reads_during(int step) {
    const int begin = step == 0 ? 0 : filled_tick;
    return {begin, begin + 3 * sixteenth, Geometry::reads_per_step};
  }

  POLYGEMM_DEVICE void start() {
    const std::int64_t last = std::int64_t{tiles_left_} * warp::tile_k_bytes;
    const int left = (depth_ - tiles_left_ * Geometry::tile_k) * Geometry::Atom::element_bytes;
    // A chunk that the end of K cuts is loaded whole, which its alignment makes safe, and masked.
    const int back = own_byte() < left ? 0 : own_byte();
    simt::Chunk mask{};
    POLYGEMM_UNROLL
    for (int word = 0; word < 4; ++word) {
      const int bytes = core::greater(left - own_byte() - 4 * word, 0);
      mask[word] = bytes >= 4 ? ~0U : (1U << 8 * bytes) - 1;
    }
    simt::Chunk cut[copies];
    POLYGEMM_UNROLL
    for (int copy = 0; copy < copies; ++copy) {
      cut[copy] = simt::buffer_load((copy < a_copies ? a_ : b_) + last, whole_buffer,
                                    offsets_[copy] - back);
    }
    POLYGEMM_UNROLL
    for (int copy = 0; copy < copies; ++copy) {
      // The loop can wait for one load at a time only if they were issued in its order here too.
      simt::hold_schedule();
      load(copy);
    }
    simt::hold_schedule();
    end_tile();
    POLYGEMM_UNROLL
    for (int copy = 0; copy < copies; ++copy) write(copy, cut[copy] & mask);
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
    if (tick == filled_tick) end_tile();
    const int written = warp::Window{emptied_tick, 11 * sixteenth, copies}.item_at(tick);
    if (written >= 0) write(written, held_[written]);
    const int loaded = warp::Window{emptied_tick, 11 * sixteenth, copies}.item_at(tick - 1);
    if (loaded >= 0) load(loaded);
  }

  static POLYGEMM_DEVICE void end_tick() { simt::hold_schedule(); }

  static POLYGEMM_DEVICE void finish() { simt::barrier(); }

 private:
  static POLYGEMM_DEVICE int own_row() { return simt::thread_index() / per_row; }
  static POLYGEMM_DEVICE int own_byte() {
    return simt::thread_index() % per_row * core::chunk_bytes;
  }

  /// After the last tile the buffer is empty, so the loads touch no memory.
  POLYGEMM_DEVICE void load(int copy) {
    held_[copy] = simt::buffer_load(copy < a_copies ? a_ : b_, tiles_left_ > 0 ? whole_buffer : 0,
                                    offsets_[copy]);
  }

  POLYGEMM_DEVICE void write(int copy, simt::Chunk chunk) const {
    shared_.store(
        Geometry::offset_of(own_row(), own_byte()) + copy * rows_at_once * warp::tile_k_bytes,
        chunk);
  }

  POLYGEMM_DEVICE void end_tile() {
    a_ += warp::tile_k_bytes;
    b_ += warp::tile_k_bytes;
    --tiles_left_;
  }

  simt::Shared shared_;
  const std::byte* a_;
  const std::byte* b_;
  int depth_;
  int tiles_left_;  ///< Whole tiles of K that are not yet loaded.
  std::uint32_t offsets_[copies] = {};
  simt::Chunk held_[copies] = {};
};

}  // namespace polygemm::mfma
