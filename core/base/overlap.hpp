// Whether strided matrices share memory.
#pragma once

#include "polygemm/matrix.hpp"

namespace polygemm::core {

inline bool is_empty(const ConstMatrix& matrix) {
  return matrix.rows == 0 || matrix.cols == 0 || matrix.batch == 0;
}

/// This is exact, because the blocks of one matrix interleave in memory without touching, and
/// updating one from two others is the commonest use of GEMM in a factorisation.
bool overlap(const ConstMatrix& first, const ConstMatrix& second);

/// Whether each stride steps over the whole extent of the smaller ones, which keeps the elements
/// distinct.
bool has_nested_strides(const ConstMatrix& matrix);

}  // namespace polygemm::core
