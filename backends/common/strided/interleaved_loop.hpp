// The loop for a batch whose index is the contiguous one, as in a rank-3 view of Kokkos's
// LayoutLeft. Each lane takes a small tile of its own matrix, so all loads and stores coalesce. The
// warps of a thread block take neighbouring tiles of the same matrices, and so share the
// first-level cache's copy of their operands.
#pragma once

#include "backends/common/strided/finish.hpp"
#include "backends/common/strided/register_tile.hpp"

namespace polygemm::strided {

template <Element E, core::StridedShape Shape>
class InterleavedLoop {
 public:
  /// `row_threads` consecutive matrices count as one in `Arguments::tiles`, and each set of that
  /// many threads takes a tile.
  static POLYGEMM_DEVICE void run_tile(const Arguments& arguments, int index,
                                       simt::Shared /*shared*/) {
    const Tiles::Tile at = arguments.tiles.at(index);
    const int matrix = at.matrix * Shape.row_threads + simt::thread_index() % Shape.row_threads;
    if (matrix >= arguments.batch) return;
    const int row = at.row * Shape.rows;
    const int col = at.col * Shape.cols;
    const int rows = arguments.rows - row;
    const int cols = arguments.cols - col;
    const auto& a = arguments.a;
    const auto& b = arguments.b;
    RegisterTile<E, Shape.rows, Shape.cols, Shape.terms> tile;
    tile.add({a.at(matrix, row, 0), a.row_stride, a.col_stride, rows},
             {b.at(matrix, col, 0), b.row_stride, b.col_stride, cols}, arguments.depth,
             arguments.conjugates_b);
    const Output& output = arguments.output;
    std::byte* const d = output.d.at(matrix, row, col);
    const std::byte* const c = output.c.at(matrix, row, col);
    POLYGEMM_UNROLL
    for (int across = 0; across < Shape.cols; ++across) {
      if (across >= cols) return;
      Finish<E, RealOf<E>>::store(output, tile.sums[across], [&](int down) {
        return Destination{down < rows,
                           d + down * output.d.row_stride + across * output.d.col_stride,
                           c + down * output.c.row_stride + across * output.c.col_stride};
      });
    }
  }
};

}  // namespace polygemm::strided
