// Brings the tiles of A and B from global memory to a stage of LDS. The work for one tile of K is a
// list of *moves*, each a single load or store, which a loop spreads among its matrix instructions.
//
// Where tiles pass through registers, those act as one more stage: a round of moves writes the tile
// that the round before has loaded. With unsigned bytes, each word of a chunk must first get its
// offset. That is a second list, so that no tick has more work than its instruction hides.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/hip/wave/table.hpp"
#include "backends/hip/wave/tile_layouts.hpp"
#include "backends/hip/wave/unsigned_bytes.hpp"

namespace polygemm::wave {

/// Calls `body` with those of `count` items that are due at `tick`, if they are spread evenly over
/// the ticks from zero up to `ticks`.
template <int Count, int Ticks, class Body>
POLYGEMM_DEVICE void for_items_at(int tick, const Body& body) {
  if (tick < 0 || tick >= Ticks) return;
  POLYGEMM_UNROLL
  for (int more = 0; more < core::ceil_div(Count, Ticks); ++more) {
    const int item = core::ceil_div(tick * Count, Ticks) + more;
    if (item < core::ceil_div((tick + 1) * Count, Ticks)) body(item);
  }
}

inline constexpr int chunk_words = core::chunk_bytes / warp::word_bytes;

template <class Geometry, class Mfma, bool IsA>
class OperandCopies {
  static constexpr int rows = IsA ? Geometry::tile_m : Geometry::tile_n;
  static constexpr int first_byte = IsA ? 0 : Geometry::a_bytes;
  static constexpr bool is_mn_major = IsA ? Mfma::a_is_mn_major : Mfma::b_is_mn_major;
  static constexpr bool transposes = is_mn_major && !Mfma::loads_to_lds;
  static constexpr int wave_rows = IsA ? Geometry::warp_m : Geometry::warp_n;
  static constexpr bool has_nibbles = Geometry::Atom::element_bits == 4;
  using ReadTransposed = std::conditional_t<has_nibbles, NibbleMnMajorLayout<Geometry, rows>,
                                            MnMajorLayout<Geometry, rows, wave_rows>>;
  using Layout = std::conditional_t<
      transposes, TransposingLayout<Geometry, rows, wave_rows>,
      std::conditional_t<is_mn_major, ReadTransposed, KMajorLayout<Geometry, rows>>>;
  static constexpr int copies = Layout::copies;

 public:
  /// The atoms whose fragments must be read together, and then go through `untangle`.
  static constexpr int atoms_together = is_mn_major && has_nibbles ? 2 : 1;
  static constexpr int moves = copies + (Mfma::loads_to_lds ? 0 : Layout::writes);
  static constexpr int offsets = Mfma::has_unsigned ? chunk_words * copies : 0;

  POLYGEMM_DEVICE OperandCopies(const warp::Arguments& arguments, const warp::BlockTile& tile,
                                simt::Shared shared)
      : source_(IsA ? arguments.a : arguments.b, IsA ? tile.a : tile.b, tile.depth),
        shared_(shared) {}

  /// These three start the loop, and each is called for both operands before the next.
  POLYGEMM_DEVICE void load_last() {
    POLYGEMM_UNROLL
    for (int copy = 0; copy < copies; ++copy)
      last_[copy] = source_.load_last(Layout::source_of(copy));
  }

  POLYGEMM_DEVICE void load_ahead() {
    if constexpr (!Mfma::loads_to_lds) {
      POLYGEMM_UNROLL
      for (int copy = 0; copy < copies; ++copy) {
        // The loop can wait for one load at a time only if they were issued in its order here too.
        simt::hold_schedule();
        load(copy);
      }
      simt::hold_schedule();
    }
  }

  POLYGEMM_DEVICE void write_last(int stage) {
    POLYGEMM_UNROLL
    for (int copy = 0; copy < copies; ++copy)
      last_[copy] = source_.cut(last_[copy], Layout::source_of(copy));
    POLYGEMM_UNROLL
    for (int index = 0; index < offsets; ++index) offset(last_, index);
    POLYGEMM_UNROLL
    for (int index = 0; index < Layout::writes; ++index) write(stage, last_, index);
    if constexpr (Mfma::loads_to_lds) {
      ready_ = simt::ReadyBuffer{source_.tile()};
    } else {
      advance();
    }
  }

  POLYGEMM_DEVICE void offset(int index) { offset(held_, index); }

  POLYGEMM_DEVICE void move(int index, int stage) {
    if constexpr (Mfma::loads_to_lds) {
      simt::load_to_lds<core::chunk_bytes>(
          shared_, stage + first_byte + Layout::offset_of(index, first_thread_), ready_,
          source_.offset_of(Layout::source_of(index)));
    } else if constexpr (transposes) {
      // Every write needs several of the chunks, so none is free before the last.
      index < Layout::writes ? write(stage, held_, index) : load(index - Layout::writes);
    } else {
      index % 2 == 0 ? write(stage, held_, index / 2) : load(index / 2);
    }
  }

  /// Ends a round of moves.
  POLYGEMM_DEVICE void advance() {
    if constexpr (Mfma::loads_to_lds) {
      source_.advance(ready_);
    } else {
      source_.advance();
    }
  }

  /// The rows of one of the wave's atoms.
  [[nodiscard]] POLYGEMM_DEVICE auto reader(int stage, int wave, int atom) const {
    return
        typename Layout::Reader{shared_,
                                {stage, first_row_of<Geometry, IsA>(wave) * slot_bytes, first_byte},
                                atom * Geometry::Atom::m};
  }

  template <class Fragment>
  static POLYGEMM_DEVICE void untangle(Fragment* together) {
    if constexpr (atoms_together == 2)
      Layout::untangle(together[0].values.chunk[0], together[1].values.chunk[0]);
  }

  [[nodiscard]] POLYGEMM_DEVICE const auto& bytes() const { return bytes_; }

 private:
  POLYGEMM_DEVICE void load(int copy) {
    // An offset for each copy, kept through the loop, would not fit the registers.
    const auto first = static_cast<int>(source_.offset_of(Layout::source_of(0)));
    held_[copy] = simt::buffer_load(
        source_.tile(), simt::anew(first) + source_.offset_of({copy * Layout::lines_per_copy, 0}));
  }

  POLYGEMM_DEVICE void offset(simt::Chunk (&chunks)[copies], int index) {
    const int copy = index / chunk_words;
    const int word = index % chunk_words;
    chunks[copy][word] = simt::here(bytes_.take(chunks[copy][word], copy));
  }

  POLYGEMM_DEVICE void write(int stage, simt::Chunk (&chunks)[copies], int index) {
    Layout::write(shared_, {stage, 0, first_byte}, chunks, index);
  }

  TileSource<Geometry, is_mn_major> source_;
  simt::Shared shared_;
  simt::ReadyBuffer ready_{};
  int first_thread_ = in_scalar_register(simt::warp()) * simt::lanes;  ///< Of the wave.
  simt::Chunk last_[copies] = {};
  simt::Chunk held_[copies] = {};
  RowBytes<copies, IsA ? Mfma::a_is_unsigned : Mfma::b_is_unsigned,
           IsA ? Mfma::b_is_unsigned : Mfma::a_is_unsigned>
      bytes_;
};

template <class Geometry, class Mfma>
struct TileCopies {
  using A = OperandCopies<Geometry, Mfma, true>;
  using B = OperandCopies<Geometry, Mfma, false>;
  static constexpr int moves = A::moves + B::moves;
  static constexpr int offsets = A::offsets + B::offsets;

  POLYGEMM_DEVICE TileCopies(const warp::Arguments& arguments, const warp::BlockTile& tile,
                             simt::Shared shared)
      : a(arguments, tile, shared), b(arguments, tile, shared) {}

  /// Fills the stage with the last tile of K.
  POLYGEMM_DEVICE void start(int stage) {
    a.load_last();
    b.load_last();
    a.load_ahead();
    b.load_ahead();
    a.write_last(stage);
    b.write_last(stage);
  }

  POLYGEMM_DEVICE void move(int index, int stage) {
    index < A::moves ? a.move(index, stage) : b.move(index - A::moves, stage);
  }

  /// Spreads the offsets over `Ticks` ticks. Those of each chunk must precede its write.
  template <int Ticks>
  POLYGEMM_DEVICE void offset_at(int tick) {
    for_items_at<offsets, Ticks>(tick, [&](int index) {
      index < A::offsets ? a.offset(index) : b.offset(index - A::offsets);
    });
  }

  /// Once no wave needs the stages any more.
  template <class Sums>
  POLYGEMM_DEVICE void conclude(Sums& sums, int depth, simt::Shared shared) const {
    if constexpr (Mfma::has_unsigned)
      undo_offsets<Geometry>(sums, a.bytes(), b.bytes(), core::round_up(depth, Geometry::tile_k),
                             shared);
  }

  A a;
  B b;
};

}  // namespace polygemm::wave
