// What the planner and the launcher must both know about a *strided* kernel: one that reads real or
// complex operands where they lie, at any strides, and so never needs a pack.
#pragma once

#include <cstdint>

#include "polygemm/detail/portability.hpp"

namespace polygemm::core {

enum class StridedLoop : std::uint8_t {
  fitted,       ///< Tiles in shared memory, whose extents are chosen for each product.
  vector,       ///< For a D of very few columns. It streams the first operand through registers.
  tiny,         ///< A thread block takes several whole matrices of a batch.
  interleaved,  ///< Neighbouring lanes take neighbouring matrices, which lie side by side.
  tiled,        ///< One fixed tile, for large complex products. It is costed like a dense kernel.
};

/// The warps of the fitted loop that multiply.
inline constexpr int multiplying_warps = 4;

/// The bytes of K in a stage of the tiled loop, which has two warps by two.
inline constexpr int tiled_line_bytes = 128;

/// What is fixed when such a kernel is compiled.
struct StridedShape {
  StridedLoop loop = StridedLoop::fitted;
  int threads = 0;
  int per_processor = 1;  ///< The thread blocks whose registers must fit one processor together.
  /// The sums that one thread holds. With tiles, the most that one warp holds.
  int rows = 0;
  int cols = 0;
  /// The terms of K that a thread loads at once. With tiles, those of one instruction.
  int terms = 1;
  /// The vector loop's threads that take different rows. The others take different terms.
  int row_threads = 1;
  /// The fitted loop's threads that only load, and the rows and columns of its instruction.
  int loading_threads = 0;
  int atom_rows = 0;
  int atom_cols = 0;
  int shared_bytes = 0;      ///< The most that a thread block may use.
  bool takes_lists = false;  ///< The fitted loop reads `MatrixLists`, like a `grouped` kernel.

  [[nodiscard]] POLYGEMM_HD constexpr bool has_tiles() const {
    return loop == StridedLoop::fitted || loop == StridedLoop::tiled;
  }

  /// The threads of the vector loop that share one sum.
  [[nodiscard]] POLYGEMM_HD constexpr int slices() const {
    return loop == StridedLoop::vector ? threads / row_threads : 1;
  }
};

/// Says that one matrix of a product is symmetric or Hermitian, and has only one triangle in
/// memory. Only the fitted loop can keep to that.
struct StoredHalf {
  enum class Of : std::uint8_t { neither, output, first_operand };

  Of matrix = Of::neither;
  bool is_hermitian = false;  ///< The diagonal is real, whatever its imaginary parts hold.
  bool is_upper = false;      ///< Only for the output.

  friend bool operator==(const StoredHalf&, const StoredHalf&) = default;
};

/// What the planner chooses for one product. It changes no bit of the result.
struct Fit {
  int rows = 0;  ///< A thread block's tile of D.
  int cols = 0;
  int terms = 0;  ///< The depth of a stage of the fitted or the interleaved loop.
  int stages = 0;
  int warps_down = 1;  ///< The fitted loop's warps along the rows. The others lie side by side.
  int matrices = 1;    ///< Those of the batch that a thread block takes at once.
  /// The thread blocks that take the tiles in turn, or zero for one block to each tile.
  int blocks = 0;
  StoredHalf half{};  ///< As the kernel sees it, which may have B as its first operand.
};

}  // namespace polygemm::core
