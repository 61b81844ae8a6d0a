// The steps around a whole product: its epilogue, its symmetry, and the copies of a listed batch.
#pragma once

#include <array>

#include "core/steps/multiply.hpp"
#include "polygemm/epilogue.hpp"
#include "polygemm/matrix.hpp"
#include "polygemm/scalar.hpp"

namespace polygemm::core {

/// Adds the sums of `count` slices, and applies the epilogue. With none, it leaves beta * C.
struct SplitKReduceStep {
  ConstMatrix sums;  ///< As `SplitK` orders them, in rows of whole chunks of i32, f32 or f64.
  std::int64_t count = 0;
  Epilogue epilogue;
  Predicate predicate{};
};

/// D = activation(the sum of the terms). They are added in order, in double, and one whose factor
/// is zero is not read. A term may be D itself.
struct PostOpsStep {
  struct Term {
    ConstMatrix values{};  ///< With D's extents. A stride of zero repeats data.
    Scalar factor = 0;
    ConstMatrix factor_in_memory{};  ///< 1 x 1, or null. It multiplies the other.
  };

  std::array<Term, 4> terms;
  Matrix d;  ///< Its rows are its finer axis.
  Activation activation = Activation::none;
  bool is_in_double = false;  ///< Otherwise the sum is rounded to FP32, and activated in that.
  float* amax = nullptr;      ///< Raised to the largest magnitude, with NaN on top.
};

/// Makes the upper triangle of each square matrix the mirror image of its lower one.
struct MirrorStep {
  Matrix matrix;
  bool conjugates;  ///< The image is the conjugate, and the diagonal is real.
  /// If set, the matrix is only read, and this word becomes one unless it is its own image already.
  std::uint64_t* mismatch = nullptr;
  Predicate predicate{};
};

/// Copies between the matrices that `pointers` lists and a strided batch of the same shape.
struct PointerBatchCopyStep {
  const void* const* pointers;
  ConstMatrix listed;  ///< Has no pointer. Its rows are its finer axis.
  Matrix strided;
  bool writes_listed;
};

}  // namespace polygemm::core
