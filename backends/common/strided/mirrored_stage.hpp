// A stage of a symmetric or Hermitian operand that reaches the diagonal or beyond. Only the lower
// triangle is in memory, so each element above it is copied from its mirror image. The warps that
// multiply then find an ordinary stage.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/strided/arguments.hpp"
#include "backends/common/strided/copies.hpp"
#include "backends/common/strided/numbers.hpp"

namespace polygemm::strided {

/// The block's first `Threads` threads call each function.
template <Element E, int Threads>
struct MirroredStage {
  int below = 0;  ///< The first row, less the first term.
  int rows = 0;   ///< Zero for an ordinary stage.
  int terms = 0;
  int start = 0;  ///< In shared memory.

  /// `first` is where its first element would lie if the matrix were whole.
  POLYGEMM_DEVICE void copy(const Arguments& arguments, const std::byte* first,
                            simt::Shared shared) const {
    const Strides<const std::byte>& a = arguments.a;
    Walk walk(*this, arguments.stagings[0]);
    const std::int64_t to_image = a.col_stride - a.row_stride;
    const std::byte* image =
        first + walk.row * a.row_stride + walk.term * a.col_stride + walk.below * to_image;
    const std::int64_t stride = walk.row_step * a.col_stride;
    POLYGEMM_UNROLL_BY(1)
    for (; walk.term < terms; image += walk.term_step * a.row_stride, walk.advance()) {
      Copy next{image - stride, walk.place - walk.pitch};
      const auto next_image = [&] { return next = {next.from + stride, next.to + walk.pitch}; };
      if (below + rows <= 0) {
        copy_units<Stored<E>, 4>(shared, walk.count, next_image);
        continue;
      }
      int own_below = walk.below - walk.row_step;
      copy_units<Stored<E>, 2>(shared, walk.count, [&] {
        const Copy copy = next_image();
        own_below += walk.row_step;
        return Copy{copy.from - core::greater(own_below, 0) * to_image, copy.to};
      });
    }
  }

  /// No copy can conjugate, so each thread mends its own once they have arrived.
  POLYGEMM_DEVICE void make_hermitian(const Staging& staging, simt::Shared shared) const {
    using Bits = core::CodeOfSize<sizeof(RealOf<E>)>;
    constexpr int at_once = 4;
    if (rows == 0) return;
    POLYGEMM_UNROLL_BY(1)
    for (Walk walk(*this, staging); walk.term < terms; walk.advance()) {
      POLYGEMM_UNROLL_BY(1)
      for (int first = 0; first < walk.count; first += at_once) {
        const int place = walk.place + first * walk.pitch + int{sizeof(Bits)};
        Bits parts[at_once] = {};
        POLYGEMM_UNROLL
        for (int index = 0; index < at_once; ++index) {
          if (first + index < walk.count)
            parts[index] = shared.load<Bits>(place + index * walk.pitch);
        }
        POLYGEMM_UNROLL
        for (int index = 0; index < at_once; ++index) {
          const int own_below = walk.below + (first + index) * walk.row_step;
          const Bits negated = parts[index] ^ Bits { 1 } << (8 * sizeof(Bits) - 1);
          if (first + index < walk.count && own_below <= 0)
            shared.store(place + index * walk.pitch, own_below == 0 ? Bits{0} : negated);
        }
      }
    }
  }

 private:
  /// A thread's elements: for each of its terms, `count` rows. Neighbouring threads take neighbours
  /// in the image, whose lines run across the stage's own.
  struct Walk {
    static constexpr int along = 8;
    static constexpr int across = Threads / along;

    int row_step;
    int term_step;
    int row;
    int term;
    int count;
    int below;
    int place;
    int pitch;
    int term_pitch;

    POLYGEMM_DEVICE Walk(const MirroredStage& stage, const Staging& staging)
        : row_step(staging.is_k_major ? along : across),
          term_step(staging.is_k_major ? across : along),
          row(staging.is_k_major ? simt::thread_index() % along : simt::thread_index() / along),
          term(staging.is_k_major ? simt::thread_index() / along : simt::thread_index() % along),
          count(staging.is_k_major ? core::ceil_div(stage.rows - row, along)
                                   : core::ceil_div(stage.rows - row, across)),
          below(stage.below + row - term),
          place(stage.start + row * staging.tile.row_pitch + term * staging.tile.k_pitch),
          pitch(row_step * staging.tile.row_pitch),
          term_pitch(term_step * staging.tile.k_pitch) {}

    POLYGEMM_DEVICE void advance() {
      term += term_step;
      below -= term_step;
      place += term_pitch;
    }
  };
};

}  // namespace polygemm::strided
