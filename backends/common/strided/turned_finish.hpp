// The fitted loop's epilogue for 16-bit elements. Straight from the accumulators, a store would
// fill only half of each sector. So each column of atoms passes through shared memory, and the
// lanes then lie along the columns of D.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/strided/finish.hpp"
#include "backends/common/strided/fragments.hpp"

namespace polygemm::strided {

template <Element E, class Atom, core::StridedShape Shape>
class TurnedFinish {
  static constexpr int most_down = Shape.rows / Atom::rows;
  static constexpr int most_across = Shape.cols / Atom::cols;
  static constexpr int pitch = core::turned_column_bytes(Shape);
  static constexpr int turns = core::ceil_div(Shape.rows, simt::lanes);  ///< For one column.
  using Sums = float[most_across][most_down][1][Atom::sum_count];
  using Sum = Number<float, 1>;

 public:
  /// The warp has the shared memory from `start` on to itself.
  static POLYGEMM_DEVICE void run(const Output& output, const Work& work, const Patch& patch,
                                  const Sums& sums, simt::Shared shared, int start) {
    const int row = patch.row + simt::lane();
    const int rows = core::lesser(work.rows, patch.row + patch.down * Atom::rows) - row;
    const int own = start + simt::lane() * int{sizeof(Sum)};
    Columns columns{output.d.at(work.matrix, work.row + row, work.col + patch.col), rows,
                    work.cols - patch.col};
    POLYGEMM_UNROLL_BY(1)
    for (int across = 0; across < patch.across; ++across) {
      // Registers cannot be indexed, so the column of atoms is selected by comparisons.
      POLYGEMM_UNROLL
      for (int known = 0; known < most_across; ++known) {
        if (known == across) write(sums[known], shared, start);
      }
      simt::warp_barrier();
      if (output.is_plain && output.has_plain_columns) {
        store_plain(output, columns, shared, own);
      } else {
        const int col = work.col + patch.col + across * Atom::cols;
        store_any(output, columns, output.c.at(work.matrix, work.row + row, col), shared, own);
      }
      simt::warp_barrier();
      columns.d += Atom::cols * output.d.col_stride;
      columns.cols -= Atom::cols;
    }
  }

 private:
  /// A lane's first element in a column of atoms, and what the patch has from there on.
  struct Columns {
    std::byte* d;
    int rows;
    int cols;
  };

  /// With a short K, the length of this sets the kernel's pace.
  static POLYGEMM_DEVICE void store_plain(const Output& output, const Columns& columns,
                                          simt::Shared shared, int own) {
    POLYGEMM_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      if (turn * simt::lanes >= columns.rows) return;
      Sum sums[Atom::cols];
      POLYGEMM_UNROLL
      for (int col = 0; col < Atom::cols; ++col)
        sums[col] = shared.load<Sum>(own + col * pitch + turn * simt::lanes * int{sizeof(Sum)});
      std::byte* d = columns.d + turn * simt::lanes * size_bytes(E);
      POLYGEMM_UNROLL
      for (int col = 0; col < Atom::cols; ++col, d += output.d.col_stride) {
        const Stored<E> stored = rounded<E>(sums[col]);
        if (col < columns.cols) core::store_global(d, 0, stored);
      }
    }
  }

  static POLYGEMM_DEVICE void store_any(const Output& output, Columns columns, const std::byte* c,
                                        simt::Shared shared, int own) {
    constexpr int at_once = 4;
    POLYGEMM_UNROLL_BY(1)
    for (int first = 0; first < Atom::cols * turns; first += at_once) {
      const int row = first / Atom::cols * simt::lanes;
      const int col = first % Atom::cols;
      if (row >= columns.rows) return;
      Sum sums[at_once];
      POLYGEMM_UNROLL
      for (int index = 0; index < at_once; ++index)
        sums[index] = shared.load<Sum>(own + (col + index) * pitch + row * int{sizeof(Sum)});
      Finish<E, float>::store(output, sums, [&](int index) {
        return Destination{
            col + index < columns.cols,
            columns.d + row * output.d.row_stride + (col + index) * output.d.col_stride,
            c + row * output.c.row_stride + (col + index) * output.c.col_stride};
      });
    }
  }

  static POLYGEMM_DEVICE void write(const float (&sums)[most_down][1][Atom::sum_count],
                                    simt::Shared shared, int start) {
    const Place own = Atom::sum_place();
    POLYGEMM_UNROLL
    for (int index = 0; index < most_down * Atom::sum_count; ++index) {
      const int atom = index / Atom::sum_count;
      const Place offset = Atom::sum_offset(index % Atom::sum_count);
      shared.store(start + (own.col + offset.col) * pitch +
                       (atom * Atom::rows + own.row + offset.row) * int{sizeof(Sum)},
                   sums[atom][0][index % Atom::sum_count]);
    }
  }
};

}  // namespace polygemm::strided
