// The steps of a grouped GEMM other than its kernel: writing its lists, and its last resort.
#pragma once

#include <cstdint>

#include "core/steps/fused_post_ops.hpp"
#include "core/steps/multiply.hpp"
#include "polygemm/batches.hpp"

namespace polygemm::core {

/// Writes a group for each matrix of B, which multiplies its own rows of A and C. One more group
/// follows, which has the remaining rows and no terms.
struct DivideRowsStep {
  ConstMatrix a;
  ConstMatrix b;
  Matrix c;
  ConstMatrix a_scales;  ///< Its row stride is zero if all rows share one scale.
  ConstMatrix b_scales;
  RowOffsets ends;
  Group<void>* groups;
  Strided<const float>* a_list;
  Strided<const float>* b_list;
};

/// The product of each group in double, element by element, for formats that no kernel reads.
struct ExactGroupsStep {
  const void* groups;
  std::int64_t count;
  std::int64_t threads_each;  ///< They take a group's elements in turn.
  Element input;
  ListedScales a_scales;
  ListedScales b_scales;
  Epilogue epilogue;  ///< Only its factors and D's element count.
  FusedPostOps post_ops;
};

}  // namespace polygemm::core
