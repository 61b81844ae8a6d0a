// What the planner and the launcher must both know about a *strided* kernel: one that reads real or
// complex operands where they lie, at any strides, and so never needs a pack.
#pragma once

#include <cstdint>

#include "core/base/tiling.hpp"
#include "polygemm/matrix.hpp"

namespace polygemm::core {

enum class StridedLoop : std::uint8_t {
  fitted,       ///< Tiles in shared memory, whose extents are chosen for each product.
  vector,       ///< For a D of very few columns. It streams the first operand through registers.
  tiny,         ///< A thread block takes several whole matrices of a batch.
  interleaved,  ///< A lane takes one matrix, for a batch whose index is the contiguous one.
};

/// The warps of the fitted loop that multiply.
inline constexpr int multiplying_warps = 4;

/// What is fixed when such a kernel is compiled.
struct StridedShape {
  StridedLoop loop = StridedLoop::fitted;
  int threads = 0;
  int per_processor = 1;  ///< The thread blocks whose registers must fit one processor together.
  /// The sums that one thread holds. In the fitted loop, the most that one warp holds.
  int rows = 0;
  int cols = 0;
  /// The terms of K that a thread loads at once. In the fitted loop, those of one instruction.
  int terms = 1;
  /// The vector loop's threads that take different rows. The others take different terms. In the
  /// interleaved loop, the threads that take the same tile of different matrices.
  int row_threads = 1;
  /// The fitted loop's threads that only load, and the rows and columns of its instruction.
  int loading_threads = 0;
  int atom_rows = 0;
  int atom_cols = 0;
  int shared_bytes = 0;  ///< The most that a thread block may use.

  /// The threads of the vector loop that share one sum.
  [[nodiscard]] POLYGEMM_HD constexpr int slices() const {
    return loop == StridedLoop::vector ? threads / row_threads : 1;
  }
};

/// What the planner chooses for one product. It changes no bit of the result.
struct Fit {
  int rows = 0;  ///< A thread block's tile of D.
  int cols = 0;
  int terms = 0;  ///< The depth of a stage of the fitted loop.
  int stages = 0;
  int warps_down = 1;  ///< The fitted loop's warps along the rows. The others lie side by side.
  int matrices = 1;    ///< Those of the batch that a thread block takes at once.
  /// The thread blocks that take the tiles in turn, or zero for one block to each tile.
  int blocks = 0;
};

/// An operand is rows x K. It is copied along whichever axis has the shorter stride.
inline bool is_k_major(const ConstMatrix& operand) {
  return operand.rows == 1 || (operand.cols > 1 && operand.col_stride <= operand.row_stride);
}

/// The least odd multiple of `unit` that is at least `length`.
constexpr int odd_multiple(int length, int unit) { return (ceil_div(length, unit) | 1) * unit; }

/// Where the elements of a tile of one operand lie in shared memory, in bytes.
struct StagedTile {
  int row_pitch;
  int k_pitch;
  int bytes;
};

/// The fitted loop keeps the operand's own orientation. An instruction's lanes read eight rows by
/// four terms at once, and the padding puts those on different banks.
constexpr StagedTile fitted_tile(int element_bytes, bool k_major, int rows, int terms) {
  if (k_major) {
    const int pitch = odd_multiple(terms, 4) * element_bytes;
    return {pitch, element_bytes, rows * pitch};
  }
  const int pitch = odd_multiple(rows, 32 / element_bytes) * element_bytes;
  return {element_bytes, pitch, terms * pitch};
}

/// One matrix of each of A, B and D in the tiny loop. The sums take the place of the operands.
struct TinyTiles {
  StagedTile a;
  StagedTile b;
  StagedTile d;

  [[nodiscard]] int bytes_for(int matrices) const {
    return greater(round_up(matrices * a.bytes, 16) + matrices * b.bytes, matrices * d.bytes);
  }
};

/// Rows are made contiguous, so that a thread reads its own in one load. `sums` is the element of
/// the accumulators' parts.
inline TinyTiles tiny_tiles(const StridedShape& shape, Element element, Element sums, int rows,
                            int cols, int terms) {
  const auto tile = [](int bytes, int together, int length, int lines) {
    const int pitch = odd_multiple(length, together) * bytes;
    return StagedTile{bytes, pitch, (lines | 1) * pitch};
  };
  const int bytes = size_bytes(element);
  return {tile(bytes, shape.rows, rows, terms), tile(bytes, shape.cols, cols, terms),
          tile(size_bytes(sums) * (is_complex(element) ? 2 : 1), shape.rows, rows, cols)};
}

}  // namespace polygemm::core
