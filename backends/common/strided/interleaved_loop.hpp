// The loop for a batch whose index is the contiguous one, as in a rank-3 view of Kokkos's
// LayoutLeft. A thread block takes the same tile of a few neighbouring matrices, and neighbouring
// lanes take neighbouring matrices, so all loads and stores coalesce.
//
// Shared memory holds a ring of stages in the same layout (see `core::interleaved_term_bytes`).
// Each thread sums a small tile of its matrix by plain FMA. Its rows, and its columns, alternate
// with those of the matrix's other threads, which keeps a warp's reads on different banks.
#pragma once

#include <bit>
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
  static POLYGEMM_DEVICE void run_tile(const Arguments& arguments, int index, simt::Shared shared) {
    const core::Fit& fit = arguments.fit;
    const Neighbours& layout = arguments.neighbours;
    const Tiles::Tile at = arguments.tiles.at(index);
    const Corner corner{at.matrix * fit.matrices, at.row * fit.rows, at.col * fit.cols};
    int own_row = simt::thread_index() >> layout.matrices_log2;
    const int own_col = layout.down.take_from(own_row);
    const Corner own{simt::thread_index() & (fit.matrices - 1), own_row, own_col};
    const bool is_busy = own.col < fit.cols / Shape.cols;
    const int stage_bytes = fit.terms * core::interleaved_term_bytes(fit, bytes);
    const int ring_bytes = fit.stages * stage_bytes;
    const auto after = [&](int stage) {
      return stage + stage_bytes == ring_bytes ? 0 : stage + stage_bytes;
    };
    declare_padding<Shape.threads>(shared, ring_bytes);

    Sums sums = {};
    int filling = 0;
    int reading = 0;
    const int lead = (fit.stages - 1) * fit.terms;
    POLYGEMM_UNROLL_BY(1)
    for (int first = -lead; first < arguments.depth; first += fit.terms) {
      if (first >= 0) {
        simt::await_copies(fit.stages - 2);
        // The oldest stage is now ready, and the one before it has been read to its end.
        simt::barrier();
      }
      const int terms_ahead = core::lesser(arguments.depth - first - lead, fit.terms);
      if (terms_ahead > 0) fill(arguments, corner, first + lead, terms_ahead, shared, filling);
      simt::commit_copies();
      filling = after(filling);
      if (first < 0) continue;
      if (is_busy)
        multiply(arguments, own, core::lesser(arguments.depth - first, fit.terms), shared, reading,
                 sums);
      reading = after(reading);
    }
    if (is_busy && corner.matrix + own.matrix < arguments.batch)
      finish(arguments, {corner.matrix + own.matrix, corner.row + own.row, corner.col + own.col},
             sums);
    simt::barrier();
  }

 private:
  struct Corner {
    int matrix;
    int row;
    int col;
  };

  static POLYGEMM_DEVICE void fill(const Arguments& arguments, Corner corner, int first, int terms,
                                   simt::Shared shared, int stage) {
    constexpr int per_chunk = core::chunk_bytes / bytes;
    const core::Fit& fit = arguments.fit;
    const int matrices = core::lesser(arguments.batch - corner.matrix, fit.matrices);
    const int term_bytes = core::interleaved_term_bytes(fit, bytes);
    const auto copy_lines = [&]<class Unit> {
      constexpr int unit_log2 = std::countr_zero(sizeof(Unit) / bytes);
      const int units_log2 = arguments.neighbours.matrices_log2 - unit_log2;
      const int matrix = (simt::thread_index() << unit_log2) & (fit.matrices - 1);
      if (matrix >= matrices) return;
      const int step = Shape.threads >> units_log2;
      // The threads that are left over after A's lines go on with B's.
      int line = simt::thread_index() >> units_log2;
      int to = stage + simt::thread_index() * int{sizeof(Unit)};
      const auto copy_operand = [&](const Strides<const std::byte>& operand, int start, int rows,
                                    int extent) {
        const std::byte* from = operand.at(corner.matrix + matrix, start + line, first);
        POLYGEMM_UNROLL_BY(1)
        for (; line < rows;
             line += step, from += step * operand.row_stride, to += Shape.threads * sizeof(Unit)) {
          if (start + line < extent)
            copy_line<Unit>({from, to}, operand.col_stride, term_bytes, terms, shared);
        }
        line -= rows;
      };
      copy_operand(arguments.a, corner.row, fit.rows, arguments.rows);
      copy_operand(arguments.b, corner.col, fit.cols, arguments.cols);
    };
    if (per_chunk > 1 && arguments.neighbours.has_chunks && matrices % per_chunk == 0) {
      copy_lines.template operator()<simt::Chunk>();
    } else {
      copy_lines.template operator()<Stored<E>>();
    }
  }

  template <class Unit>
  static POLYGEMM_DEVICE void copy_line(Copy next, std::int64_t stride, int pitch, int terms,
                                        simt::Shared shared) {
    copy_units<Unit, 4>(shared, terms, [&] {
      const Copy now = next;
      next = {now.from + stride, now.to + pitch};
      return now;
    });
  }

  static POLYGEMM_DEVICE void multiply(const Arguments& arguments, Corner own, int terms,
                                       simt::Shared shared, int stage, Sums& sums) {
    const core::Fit& fit = arguments.fit;
    const int line_bytes = fit.matrices * bytes;
    const int a_step = fit.rows / Shape.rows * line_bytes;
    const int b_step = fit.cols / Shape.cols * line_bytes;
    const int term_bytes = core::interleaved_term_bytes(fit, bytes);
    int a_at = stage + own.row * line_bytes + own.matrix * bytes;
    int b_at = stage + (fit.rows + own.col) * line_bytes + own.matrix * bytes;
    POLYGEMM_UNROLL_BY(1)
    for (; terms > 0; --terms, a_at += term_bytes, b_at += term_bytes) {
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
