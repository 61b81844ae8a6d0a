// The work that the core hands to a backend. Every operand is a panel here: rows x K, so B appears
// transposed and one set of routines serves both sides. A stride of zero repeats data.
#pragma once

#include <cstdint>

#include "polygemm/format.hpp"
#include "polygemm/matrix.hpp"

namespace polygemm::core {

/// One FP32 scale per panel row; all ones when `data` is null.
struct RowScales {
  const float* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t batch_stride = 0;
};

struct Panel {
  ConstMatrix values;
  RowScales scales;
};

/// Chooses the scales that fit `source` to `element`. `scales` is rows x 1 or 1 x 1 per matrix.
struct ScaleStep {
  Panel source;
  Element element;
  Matrix scales;
};

/// Divides `source` by `divisors`, rounds to `rounding`, and stores that in the destination's
/// element, which holds it exactly unless the plan narrows the operand.
struct PackStep {
  Panel source;
  RowScales divisors;
  Element rounding;
  Matrix destination;
};

/// Turns sums into D = alpha * a_scale * b_scale * sum + beta * C.
struct Epilogue {
  double alpha = 1;
  double beta = 0;
  RowScales a_scales;
  RowScales b_scales;
  ConstMatrix c;
  Matrix d;
};

struct MultiplyStep {
  ConstMatrix a;
  ConstMatrix b;
  Epilogue epilogue;
};

/// Adds `count` dense i32 arrays shaped like D, exactly, and applies the epilogue. With none, it
/// leaves beta * C.
struct CombineStep {
  const std::int32_t* partial_sums = nullptr;
  std::int64_t count = 0;
  Epilogue epilogue;
};

}  // namespace polygemm::core
