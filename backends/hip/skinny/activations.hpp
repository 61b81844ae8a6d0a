// A block's activations, on their way from memory through LDS to the matrix instruction.
//
// LDS has two stages of one step each. The chunks of a row are stored in the order in which the
// lanes take them, in two halves that are each laid out as `warp::Geometry` says.
#pragma once

#include <cstdint>

#include "backends/hip/skinny/sources.hpp"
#include "core/steps/unflushed_range.hpp"

namespace polygemm::skinny::amd {

template <int Index, class Geometry>
class Activations {
  static constexpr Instance instance = instances[Index];
  static constexpr int steps = instance.steps;
  static constexpr int step_bytes = 2 * step_depth;
  static constexpr int row_chunks = step_bytes / core::chunk_bytes;
  static constexpr int rows_at_once = Geometry::threads / row_chunks;
  static constexpr int copies = Geometry::tile_m / rows_at_once;
  static constexpr int stage_bytes = Geometry::tile_m * step_bytes;
  static constexpr int turns_per_chunk = core::chunk_bytes / instance.bits();
  using Halves = simt::Registers<std::uint16_t, 2>;

 public:
  static constexpr int shared_bytes = 2 * stage_bytes;

  /// Loads the last tile of K.
  POLYGEMM_DEVICE Activations(const warp::Arguments& arguments, const warp::BlockTile& tile,
                              simt::Shared shared)
      : source_(arguments.a, tile.a, 2 * tile.depth), shared_(shared) {
    POLYGEMM_UNROLL
    for (int index = 0; index < steps * copies; ++index)
      loaded_[index] = source_.load_last(place_of(index));
    POLYGEMM_UNROLL
    for (Halves& least : least_) least = ~Halves{};
  }

  /// Puts zeros beyond the end of K, which waits for the first loads.
  POLYGEMM_DEVICE void cut() {
    POLYGEMM_UNROLL
    for (int index = 0; index < steps * copies; ++index)
      loaded_[index] = source_.cut(loaded_[index], place_of(index));
  }

  /// Stores a step in the stage that is not in use, and starts to load the same step of the next
  /// tile. After a barrier, `read` gives that step.
  POLYGEMM_DEVICE void stage(int step) {
    stage_ ^= stage_bytes;
    // This undoes `Instance::eight_of`.
    const int eight = simt::thread_index() % row_chunks;
    const int chunk = eight / turns_per_chunk;
    const int turn = chunk / lane_groups * turns_per_chunk + eight % turns_per_chunk;
    const int first =
        stage_ + offset_of(simt::thread_index() / row_chunks, turn, chunk % lane_groups);
    POLYGEMM_UNROLL
    for (int copy = 0; copy < copies; ++copy) {
      const simt::Chunk own = loaded_[step * copies + copy];
      if constexpr (instance.flushes) least_[copy] = simt::here(least_of(least_[copy], own));
      shared_.store(first + copy * rows_at_once * warp::tile_k_bytes, in_weights_order(own));
    }
    simt::hold_schedule();
    POLYGEMM_UNROLL
    for (int index = step * copies; index < (step + 1) * copies; ++index)
      loaded_[index] = simt::buffer_load(source_.tile(), source_.offset_of(place_of(index)));
    simt::hold_schedule();
  }

  [[nodiscard]] POLYGEMM_DEVICE simt::Chunk read(int atom, int turn) const {
    const int first = stage_ + offset_of(simt::lane() % atom_side, turn, lane_group());
    return shared_.load<simt::Chunk>(first + atom * atom_side * warp::tile_k_bytes);
  }

  POLYGEMM_DEVICE void advance() { source_.advance(); }

  /// Ends the loop. Each thread writes a byte for each row that it has copied from, which says
  /// whether it saw a number that might be flushed. After a barrier, `is_tiny` reads those.
  POLYGEMM_DEVICE void mark_tiny_rows() {
    constexpr int least_key = 2 * ((127 + core::least_activation_exponent) << 7) - 1;
    stage_ ^= stage_bytes;
    POLYGEMM_UNROLL
    for (int copy = 0; copy < copies; ++copy) {
      const bool is_tiny = least_[copy][0] < least_key || least_[copy][1] < least_key;
      shared_.store(stage_ + copy * Geometry::threads + simt::thread_index(),
                    static_cast<std::uint8_t>(is_tiny));
    }
  }

  [[nodiscard]] POLYGEMM_DEVICE bool is_tiny(int row) const {
    if constexpr (!instance.flushes) return false;
    const auto marks = shared_.load<simt::Chunk>(stage_ + row * row_chunks);
    return (marks[0] | marks[1] | marks[2] | marks[3]) != 0;
  }

 private:
  /// `index` counts a thread's chunks of a tile.
  static POLYGEMM_DEVICE wave::LinePlace place_of(int index) {
    return {index % copies * rows_at_once + simt::thread_index() / row_chunks,
            index / copies * step_bytes + simt::thread_index() % row_chunks * core::chunk_bytes};
  }

  /// Eight lanes may store to both halves at once, so those differ in their swizzle.
  static POLYGEMM_DEVICE int offset_of(int row, int turn, int group) {
    const int half = turn / 2;
    const int chunk = (turn % 2 * lane_groups + group) ^ 2 * half;
    return half * stage_bytes / 2 + Geometry::offset_of(row, chunk * core::chunk_bytes);
  }

  static POLYGEMM_DEVICE simt::Chunk in_weights_order(simt::Chunk terms) {
    if constexpr (!instance.looks_up()) return terms;
    return simt::Chunk{simt::pair_of_halves(terms[0], terms[1], false),
                       simt::pair_of_halves(terms[2], terms[3], false),
                       simt::pair_of_halves(terms[0], terms[1], true),
                       simt::pair_of_halves(terms[2], terms[3], true)};
  }

  /// Twice a code less one is a key that orders numbers by magnitude, with zeros last.
  static POLYGEMM_DEVICE Halves least_of(Halves least, simt::Chunk terms) {
    POLYGEMM_UNROLL
    for (int word = 0; word < 4; ++word) {
      const auto codes = detail::bit_cast<Halves>(std::uint32_t{terms[word]});
      const Halves keys = codes + codes - 1;
      least = keys < least ? keys : least;
    }
    return least;
  }

  ByteSource<steps * step_bytes> source_;
  simt::Shared shared_;
  int stage_ = 0;  ///< The offset of the stage that was last written.
  simt::Chunk loaded_[steps * copies] = {};
  Halves least_[copies] = {};
};

}  // namespace polygemm::skinny::amd
