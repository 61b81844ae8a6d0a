// The loop for large complex products on MFMA. It reads its operands where they lie, at any
// strides.
//
// A complex product is four real instructions on the same fragments, so a tile of 64 x 64 does as
// much work for each byte as a real one of 128 x 128. Loads of single elements then keep up, and
// the layout of an operand decides only which thread loads which.
//
// LDS has two stages, and a stage has two steps. While a wave multiplies the first step of stage t,
// it writes t + 1 from its registers and starts to load t + 2. It then meets the other waves, and
// reads the first step of t + 1 while it multiplies the second of t.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/strided/batch_tiles.hpp"
#include "backends/common/strided/finish.hpp"
#include "backends/common/strided/fragments.hpp"

namespace polygemm::strided::amd {

/// `Atom` is an `MfmaAtom`. The order of the sums is that of the fitted loop.
template <Element E, class Atom, core::StridedShape Shape>
class ComplexLoop {
  using Real = typename Atom::Real;
  using Value = Stored<E>;
  static constexpr int side = 2 * Shape.rows;
  static constexpr int atoms = Shape.rows / Atom::rows;  ///< Of a wave, each way.
  static constexpr int line_chunks = core::tiled_line_bytes / core::chunk_bytes;
  static constexpr int per_chunk = core::chunk_bytes / size_bytes(E);
  static constexpr int stage_terms = line_chunks * per_chunk;
  static constexpr int operand_bytes = side * core::tiled_line_bytes;
  static constexpr int stage_bytes = 2 * operand_bytes;
  static constexpr int copies = side * stage_terms / Shape.threads;
  static constexpr int reads = 2 * atoms;  ///< Of a step.
  using Sums = Real[atoms][atoms][2][Atom::sum_count];
  static_assert(Shape.rows == Shape.cols && Shape.shared_bytes == 2 * stage_bytes &&
                line_chunks == 2 * Atom::terms);

 public:
  using Arguments = strided::Arguments;
  static constexpr int threads = Shape.threads;
  static constexpr int per_processor = Shape.per_processor;
  static constexpr int shared_bytes = Shape.shared_bytes;

  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    if (!core::holds(arguments.predicate)) return;
    BatchTiles<takes_spans(Shape, E)> tiles;
    int stage = 0;
    POLYGEMM_UNROLL_BY(1)
    for (Work work{}; tiles.advance(arguments, work);) run_tile(arguments, work, shared, stage);
  }

 private:
  /// `stage` is the offset of the stage that was read last.
  static POLYGEMM_DEVICE void run_tile(const Arguments& arguments, const Work& work,
                                       simt::Shared shared, int& stage) {
    Copies a(arguments.a, work.a, work.rows, work.depth);
    Copies b(arguments.b, work.b, work.cols, work.depth);
    Sums sums = {};
    const auto move = [&](int index, int terms) {
      if (index < copies) return a.move(index, shared, stage, false, terms);
      b.move(index - copies, shared, stage + operand_bytes, arguments.conjugates_b, terms);
    };
    int left = simt::same_in_warp(work.depth);
    stage ^= stage_bytes;
    POLYGEMM_UNROLL
    for (int index = 0; index < 2 * copies; ++index) move(index, left - stage_terms);
    simt::barrier();
    Fragments steps[2] = {};
    POLYGEMM_UNROLL
    for (int index = 0; index < reads; ++index) read(steps[0], index, shared, stage, 0);
    const auto iterate = [&](int terms) {
      multiply(steps[0], sums, [&](int tick) {
        if (tick < reads) read(steps[1], tick, shared, stage, 1);
        if (tick == reads - 1) stage ^= stage_bytes;
        if (tick >= reads && tick % 2 == 0 && (tick - reads) / 2 < 2 * copies)
          move((tick - reads) / 2, terms);
      });
      multiply(steps[1], sums, [&](int tick) {
        if (tick == 0) simt::barrier();
        if (tick < reads) read(steps[0], tick, shared, stage, 0);
      });
    };
    POLYGEMM_UNROLL_BY(1)
    for (; left >= 3 * stage_terms; left -= stage_terms) iterate(stage_terms);
    POLYGEMM_UNROLL_BY(1)
    for (; left > 0; left -= stage_terms) iterate(left - 2 * stage_terms);
    finish(arguments.output, work, sums);
  }

  /// A row has a line of LDS, whose chunks are swizzled against bank conflicts.
  static POLYGEMM_DEVICE int offset_of(int row, int chunk) {
    return row * core::tiled_line_bytes + (chunk ^ row % line_chunks) * core::chunk_bytes;
  }

  /// A thread's share of an operand's tiles, on their way from global memory to LDS.
  class Copies {
   public:
    /// Starts to load the first stage. Rows beyond the edge repeat the last, and are never stored.
    POLYGEMM_DEVICE Copies(const Strides<const std::byte>& operand, const std::byte* first,
                           int rows, int depth)
        : step_(stage_terms * operand.col_stride),
          is_k_major_(operand.col_stride <= operand.row_stride) {
      POLYGEMM_UNROLL
      for (int copy = 0; copy < copies; ++copy) {
        const auto [row, term] = place_of(copy);
        from_[copy] =
            first + core::lesser(row, rows - 1) * operand.row_stride + term * operand.col_stride;
        // An instruction takes one term from each of four chunks.
        const int turn = term / Atom::terms;
        to_[copy] = offset_of(row, turn / per_chunk * Atom::terms + term % Atom::terms) +
                    turn % per_chunk * size_bytes(E);
      }
      POLYGEMM_UNROLL
      for (int copy = 0; copy < copies; ++copy) load(copy, depth);
    }

    /// Writes one element to LDS, and starts to load its successor, from a stage of so many terms.
    POLYGEMM_DEVICE void move(int copy, simt::Shared shared, int start, bool conjugates,
                              int terms) {
      shared.store(start + to_[copy], widened<Real, E>(held_[copy], conjugates));
      load(copy, terms);
    }

   private:
    POLYGEMM_DEVICE void load(int copy, int terms) {
      held_[copy] = {};
      if (terms >= stage_terms || place_of(copy).col < terms)
        held_[copy] = strided::load<E>(from_[copy]);
      from_[copy] += step_;
    }

    /// Neighbouring threads follow the operand's contiguous axis, and fill whole chunks of LDS.
    [[nodiscard]] POLYGEMM_DEVICE Place place_of(int copy) const {
      const unsigned index = simt::thread_index() + copy * threads;
      if (is_k_major_)
        return {static_cast<int>(index / stage_terms), static_cast<int>(index % stage_terms)};
      const unsigned chunk = index / (side * per_chunk);
      const unsigned turn = chunk / Atom::terms * per_chunk + index / line_chunks % per_chunk;
      return {static_cast<int>((index / stage_terms * line_chunks + index % line_chunks) % side),
              static_cast<int>(turn * Atom::terms + chunk % Atom::terms)};
    }

    std::int64_t step_;
    bool is_k_major_;
    const std::byte* from_[copies] = {};
    int to_[copies] = {};
    Value held_[copies] = {};
  };

  static POLYGEMM_DEVICE Place corner_of_wave() {
    return {simt::warp() / 2 * Shape.rows, simt::warp() % 2 * Shape.cols};
  }

  /// A lane's operands for one step. Each *turn* of a chunk feeds its own instructions.
  struct Fragments {
    struct alignas(core::chunk_bytes) Chunk {
      Value turns[per_chunk];
    };
    Chunk a[atoms];
    Chunk b[atoms];
  };

  static POLYGEMM_DEVICE void read(Fragments& fragments, int index, simt::Shared shared, int stage,
                                   int step) {
    const Place corner = corner_of_wave();
    const int first_row = index % 2 == 0 ? corner.row : side + corner.col;
    const int own = offset_of(first_row + simt::lane() % Atom::rows,
                              step * Atom::terms + simt::lane() / Atom::rows);
    (index % 2 == 0 ? fragments.a : fragments.b)[index / 2] =
        shared.load<typename Fragments::Chunk>(stage + own +
                                               index / 2 * Atom::rows * core::tiled_line_bytes);
  }

  /// Issues a step's instructions, and after each the other work of that *tick*. Each part of a sum
  /// takes the terms with A's real part first.
  template <class OtherWork>
  static POLYGEMM_DEVICE void multiply(const Fragments& fragments, Sums& sums,
                                       const OtherWork& other_work) {
    constexpr int per_part = 2 * atoms * atoms;
    POLYGEMM_UNROLL
    for (int tick = 0; tick < 2 * per_chunk * per_part; ++tick) {
      const int part = tick % 2;
      const int down = tick / 2 % atoms;
      const int across = tick / (2 * atoms) % atoms;
      const int a_part = tick / per_part % 2;
      const int turn = tick / (2 * per_part);
      const Real a = fragments.a[down].turns[turn].parts[a_part];
      const Real b = fragments.b[across].turns[turn].parts[part ^ a_part];
      Atom::multiply(sums[across][down][part], {a}, {a_part > part ? -b : b});
      other_work(tick);
      simt::hold_schedule();
    }
  }

  static POLYGEMM_DEVICE void finish(const Output& output, const Work& work, const Sums& sums) {
    POLYGEMM_UNROLL
    for (int atom = 0; atom < atoms * atoms; ++atom) {
      const int down = atom % atoms;
      const int across = atom / atoms;
      const int row = corner_of_wave().row + down * Atom::rows + Atom::sum_place().row;
      const int first_col = corner_of_wave().col + across * Atom::cols + Atom::sum_place().col;
      Number<Real, 2> own[Atom::sum_count];
      POLYGEMM_UNROLL
      for (int index = 0; index < Atom::sum_count; ++index)
        own[index] = {sums[across][down][0][index], sums[across][down][1][index]};
      Finish<E, Real>::store(output, own, [&](int index) {
        const int col = first_col + Atom::sum_offset(index).col;
        return Destination{row < work.rows && col < work.cols,
                           output.d.at(work.matrix, work.row + row, work.col + col),
                           output.c.at(work.matrix, work.row + row, work.col + col)};
      });
    }
  }
};

}  // namespace polygemm::strided::amd
