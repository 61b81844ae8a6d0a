// The steps that run after or around a whole product: the split-K reduction, post-ops, mirroring a
// symmetric result, and the copies of a pointer batch.
#pragma once

#include <array>

#include "core/steps/multiply.hpp"
#include "polygemm/epilogue.hpp"
#include "polygemm/matrix.hpp"
#include "polygemm/scalar.hpp"

namespace polygemm::core {

/// Adds the partial sums of `count` splits of K, and applies the epilogue and any post-ops. With a
/// count of zero, it leaves beta * C.
struct SplitKReduceStep {
  /// In the order of `SplitK`: i32, f32, f64, c32 or c64, in rows padded to 16 bytes.
  ConstMatrix sums;
  std::int64_t count = 0;
  Epilogue epilogue;
  Predicate predicate{};
  FusedPostOps post_ops{};  ///< Only for a real, floating-point D.
};

/// D = activation(the sum of the terms). They are added in order, in double, and one whose factor
/// is zero is not read. A term may be D itself.
struct PostOpsStep {
  struct Term {
    ConstMatrix values{};  ///< With D's extents. A stride of zero repeats data.
    Scalar factor = 0;
    ConstMatrix factor_in_memory{};  ///< 1 x 1, or null. It multiplies `factor`.
  };

  std::array<Term, 4> terms;
  Matrix d;  ///< Its column stride is the smaller one.
  Activation activation = Activation::none;
  /// Otherwise the sum is rounded to FP32, and the activation is computed in FP32.
  bool is_in_double = false;
  float* amax = nullptr;  ///< Raised to the largest magnitude in D, or to NaN if there is one.
};

/// Makes the upper triangle of each square matrix the mirror image of its lower one.
struct MirrorStep {
  Matrix matrix;
  bool conjugates;  ///< The image is the conjugate, and the diagonal is real.
  /// If set, the matrix is only read, and this word becomes one unless it is already symmetric (or
  /// Hermitian).
  std::uint64_t* mismatch = nullptr;
  Predicate predicate{};
};

/// Writes `TileSpans`, row by row, that leave out the tiles which lie wholly above the diagonal.
struct LowerSpansStep {
  Span* spans;
  std::int64_t down;  ///< These two count tiles.
  std::int64_t across;
  int tile_rows;
  int tile_cols;
  int depth;
};

/// Copies between the matrices that `pointers` lists and a strided batch of the same shape.
struct PointerBatchCopyStep {
  const void* const* pointers;
  /// The layout of each matrix in the list, with no pointer. Its column stride is the smaller.
  ConstMatrix each;
  Matrix strided;
  bool scatters;
};

}  // namespace polygemm::core
