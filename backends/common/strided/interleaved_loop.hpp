// The loop for a batch whose index is the contiguous one, as in a rank-3 view of Kokkos's
// LayoutLeft. A thread block takes the same tile of a few neighbouring matrices, and neighbouring
// lanes take neighbouring matrices, so all loads and stores coalesce.
//
// Shared memory holds a ring of stages in the same layout (see `core::interleaved_tile`).
// Each thread sums a small tile of its matrix by plain FMA. Its rows, and its columns, alternate
// with those of the matrix's other threads, which keeps a warp's reads on different banks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/strided/copies.hpp"
#include "backends/common/strided/finish.hpp"

namespace polygemm::strided {

template <Element E, core::StridedShape Shape>
class InterleavedLoop {
  using Real = RealOf<E>;
  using Sum = Number<Real, parts_of<E>>;
  using Sums = Sum[Shape.cols][Shape.rows];
  static constexpr int bytes = size_bytes(E);

 public:
  /// `Fit::matrices` consecutive matrices, a power of two, count as one in `Arguments::tiles`.
  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    const core::Fit& fit = arguments.fit;
    declare_padding<Shape.threads>(shared, fit.stages * stage_bytes(arguments));
    Cursor filling;
    POLYGEMM_UNROLL_BY(1)
    for (int ahead = 1; ahead < fit.stages; ++ahead) fill_next(arguments, filling, shared);
    POLYGEMM_UNROLL_BY(1)
    for (Cursor reading; reading.has_tile(arguments);) {
      const Corner corner = corner_of(arguments, reading);
      int own_row = simt::anew(simt::thread_index()) >> arguments.neighbours.matrices_log2;
      const int own_col = arguments.neighbours.down.take_from(own_row);
      const Corner own{simt::thread_index() & (fit.matrices - 1), own_row, own_col};
      const bool is_busy = own.col < fit.cols / Shape.cols;
      Sums sums = {};
      POLYGEMM_UNROLL_BY(1)
      do {
        simt::await_copies(fit.stages - 2);
        // The oldest stage is now ready, and the one before it has been read to its end.
        simt::barrier();
        fill_next(arguments, filling, shared);
        if (is_busy)
          multiply(arguments, stage_at(arguments, corner, reading), own, reading.terms(arguments),
                   shared, sums);
        reading.advance(arguments);
      } while (reading.term != 0);
      if (is_busy && corner.matrix + own.matrix < arguments.batch)
        finish(arguments, {corner.matrix + own.matrix, corner.row + own.row, corner.col + own.col},
               sums);
    }
  }

 private:
  struct Corner {
    int matrix;
    int row;
    int col;
  };

  /// Where the first element of each operand's tile lies, in global and in shared memory.
  struct Stage {
    Copy a;
    Copy b;
  };

  struct Lines {
    int first_matrix;
    int rows;
    int terms;
  };

  static POLYGEMM_DEVICE int stage_bytes(const Arguments& arguments) {
    const auto& [of_a, of_b] = arguments.neighbours.stagings;
    return of_a.tile.bytes + of_b.tile.bytes;
  }

  /// A place among the stages of the block's tiles. It has one tile unless the grid is at its
  /// limit: blocks that took several would drift apart, and the cache could no longer join their
  /// stores to the same sector.
  struct Cursor {
    std::uint32_t tile = simt::block_index();
    int term = 0;
    int stage = 0;

    [[nodiscard]] POLYGEMM_DEVICE bool has_tile(const Arguments& arguments) const {
      const auto count = static_cast<std::uint32_t>(arguments.tiles.count);
      return tile < count;
    }
    [[nodiscard]] POLYGEMM_DEVICE int terms(const Arguments& arguments) const {
      return core::lesser(arguments.depth - term, arguments.fit.terms);
    }
    POLYGEMM_DEVICE void advance(const Arguments& arguments) {
      stage = stage + 1 == arguments.fit.stages ? 0 : stage + 1;
      term += arguments.fit.terms;
      if (term < arguments.depth) return;
      term = 0;
      tile += simt::block_count();
    }
  };

  static POLYGEMM_DEVICE Corner corner_of(const Arguments& arguments, Cursor cursor) {
    const core::Fit& fit = arguments.fit;
    const Tiles::Tile at = arguments.tiles.at(static_cast<int>(cursor.tile));
    return {at.matrix * fit.matrices, at.row * fit.rows, at.col * fit.cols};
  }

  static POLYGEMM_DEVICE void fill_next(const Arguments& arguments, Cursor& next,
                                        simt::Shared shared) {
    if (next.has_tile(arguments)) {
      const auto& [of_a, of_b] = arguments.neighbours.stagings;
      const Corner corner = corner_of(arguments, next);
      const auto [a, b] = stage_at(arguments, corner, next);
      const int rows = core::lesser(arguments.rows - corner.row, arguments.fit.rows);
      const int cols = core::lesser(arguments.cols - corner.col, arguments.fit.cols);
      // An operand often has work for only some of the threads, so B starts with those that A
      // leaves.
      const int thread = simt::thread_index();
      fill(arguments, arguments.a, of_a, a, {corner.matrix, rows, next.terms(arguments)}, thread,
           shared);
      fill(arguments, arguments.b, of_b, b, {corner.matrix, cols, next.terms(arguments)},
           (thread + Shape.threads / 2) % Shape.threads, shared);
      next.advance(arguments);
    }
    simt::commit_copies();
  }

  static POLYGEMM_DEVICE Stage stage_at(const Arguments& arguments, Corner corner, Cursor cursor) {
    const int term = cursor.term;
    const int start = cursor.stage * stage_bytes(arguments);
    const std::byte* const a = arguments.a.at(corner.matrix, corner.row, term);
    const std::byte* const b = arguments.b.at(corner.matrix, corner.col, term);
    return {{a, start + offset_in_chunk(a)},
            {b, start + arguments.neighbours.stagings[0].tile.bytes + offset_in_chunk(b)}};
  }

  static POLYGEMM_DEVICE void fill(const Arguments& arguments,
                                   const Strides<const std::byte>& operand,
                                   const BatchStaging& staging, Copy first, Lines lines, int thread,
                                   simt::Shared shared) {
    constexpr int per_chunk = core::chunk_bytes / bytes;
    const int matrices = arguments.fit.matrices;
    const int left = arguments.batch - lines.first_matrix;
    const auto copy_terms = [&]<class Unit>(int row, std::int64_t from, int to,
                                            const auto& adjusted) {
      Copy next{first.from + row * operand.row_stride + from,
                first.to + row * staging.tile.row_pitch + to};
      copy_units<Unit, 4>(shared, lines.terms, [&] {
        const Copy now = next;
        next = {now.from + operand.col_stride, now.to + staging.tile.k_pitch};
        return adjusted(now);
      });
    };
    // The chunks that cover a shifted line reach into its neighbours, so it must have both.
    const bool is_covered = staging.is_shifted
                                ? lines.first_matrix > 0 && left >= matrices + per_chunk
                                : left >= matrices;
    if (per_chunk > 1 && staging.has_chunks && is_covered) {
      POLYGEMM_UNROLL_BY(1)
      for (int index = thread; index < lines.rows * staging.chunks.value();
           index += Shape.threads) {
        int chunk = index;
        const int row = staging.chunks.take_from(chunk);
        const int offset = chunk * core::chunk_bytes;
        copy_terms.template operator()<simt::Chunk>(row, offset, offset, [&](Copy copy) {
          const int back = offset_in_chunk(copy.from);
          return Copy{copy.from - back, copy.to - back, offset - matrices * bytes < back};
        });
      }
      return;
    }
    const int matrix = thread & (matrices - 1);
    const int step = Shape.threads >> arguments.neighbours.matrices_log2;
    POLYGEMM_UNROLL_BY(1)
    for (int row = thread >> arguments.neighbours.matrices_log2; matrix < left && row < lines.rows;
         row += step) {
      copy_terms.template operator()<Stored<E>>(row, matrix * operand.batch_stride, matrix * bytes,
                                                [](Copy copy) { return copy; });
    }
  }

  static POLYGEMM_DEVICE void multiply(const Arguments& arguments, const Stage& stage, Corner own,
                                       int terms, simt::Shared shared, Sums& sums) {
    const core::StagedTile& of_a = arguments.neighbours.stagings[0].tile;
    const core::StagedTile& of_b = arguments.neighbours.stagings[1].tile;
    const int a_step = arguments.fit.rows / Shape.rows * of_a.row_pitch;
    const int b_step = arguments.fit.cols / Shape.cols * of_b.row_pitch;
    int a_at = stage.a.to + own.row * of_a.row_pitch + own.matrix * bytes;
    int b_at = stage.b.to + own.col * of_b.row_pitch + own.matrix * bytes;
    POLYGEMM_UNROLL_BY(1)
    for (; terms > 0; --terms, a_at += of_a.k_pitch, b_at += of_b.k_pitch) {
      Sum a[Shape.rows];
      POLYGEMM_UNROLL
      for (int row = 0; row < Shape.rows; ++row)
        a[row] = widened<Real, E>(shared.load<Stored<E>>(a_at + row * a_step));
      POLYGEMM_UNROLL
      for (int col = 0; col < Shape.cols; ++col) {
        const Sum b =
            widened<Real, E>(shared.load<Stored<E>>(b_at + col * b_step), arguments.conjugates_b);
        POLYGEMM_UNROLL
        for (int row = 0; row < Shape.rows; ++row) add_product(sums[col][row], a[row], b);
      }
    }
  }

  /// `first` is where the thread's first sum goes.
  static POLYGEMM_DEVICE void finish(const Arguments& arguments, Corner first, Sums& sums) {
    const Output& output = arguments.output;
    const int down = arguments.fit.rows / Shape.rows;
    const int across = arguments.fit.cols / Shape.cols;
    const int end = core::lesser(arguments.cols, first.col + arguments.fit.cols);
    if (output.is_plain && (bytes > 2 || !output.is_wide)) {
      std::byte* line = output.d.at(first.matrix, first.row, first.col);
      POLYGEMM_UNROLL
      for (int col = 0; col < Shape.cols; ++col, line += across * output.d.col_stride) {
        if (first.col + col * across >= end) return;
        std::byte* d = line;
        POLYGEMM_UNROLL
        for (int row = 0; row < Shape.rows; ++row, d += down * output.d.row_stride) {
          if (first.row + row * down < arguments.rows)
            core::store_global(d, 0, rounded<E>(sums[col][row]));
        }
      }
      return;
    }
    // A rolled loop keeps the rest short. It takes the first column each time, and then shifts the
    // others along.
    POLYGEMM_UNROLL_BY(1)
    for (int col = first.col; col < end; col += across) {
      std::byte* const d = output.d.at(first.matrix, first.row, col);
      const std::byte* const c = output.c.at(first.matrix, first.row, col);
      constexpr int at_once = 4 / parts_of<E>;
      POLYGEMM_UNROLL
      for (int start = 0; start < Shape.rows; start += at_once) {
        Sum own[at_once];
        POLYGEMM_UNROLL
        for (int index = 0; index < at_once; ++index) own[index] = sums[0][start + index];
        Finish<E, Real>::store(output, own, [&](int index) {
          const int row = (start + index) * down;
          return Destination{first.row + row < arguments.rows, d + row * output.d.row_stride,
                             c + row * output.c.row_stride};
        });
      }
      POLYGEMM_UNROLL
      for (int index = 0; index < (Shape.cols - 1) * Shape.rows; ++index)
        sums[index / Shape.rows][index % Shape.rows] =
            sums[index / Shape.rows + 1][index % Shape.rows];
    }
  }
};

}  // namespace polygemm::strided
