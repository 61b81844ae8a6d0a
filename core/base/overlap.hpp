// Whether strided matrices share memory.
#pragma once

#include "polygemm/matrix.hpp"

namespace polygemm::core {

inline bool is_empty(const ConstMatrix& matrix) {
  return matrix.rows == 0 || matrix.cols == 0 || matrix.batch == 0;
}

/// Exact, because the blocks of one matrix interleave in memory without touching, and updating one
/// from two others is the commonest use of GEMM in a factorisation.
bool overlap(const ConstMatrix& first, const ConstMatrix& second);

/// Whether each axis steps over all the finer ones, which keeps the elements distinct.
bool has_nested_strides(const ConstMatrix& matrix);

}  // namespace polygemm::core
