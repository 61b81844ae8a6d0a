// The blocks into which the routines cut their matrices.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "polygemm/matrix.hpp"
#include "polygemm/scalar.hpp"

namespace polygemm::core {

/// Some rows, or some columns.
struct Range {
  std::int64_t first;
  std::int64_t count;

  [[nodiscard]] std::int64_t end() const { return first + count; }
};

inline Range range_between(std::int64_t first, std::int64_t end) { return {first, end - first}; }

template <class Void>
BasicMatrix<Void> block_of(BasicMatrix<Void> matrix, Range rows, Range cols) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
  const std::int64_t offset = rows.first * matrix.row_stride + cols.first * matrix.col_stride;
  if (rows.count > 0 && cols.count > 0 && matrix.data != nullptr)
    matrix.data = static_cast<Byte*>(matrix.data) + offset * size_bytes(matrix.element);
  matrix.rows = rows.count;
  matrix.cols = cols.count;
  return matrix;
}

template <class Void>
BasicMatrix<Void> rows_of(const BasicMatrix<Void>& matrix, Range rows) {
  return block_of(matrix, rows, {0, matrix.cols});
}

template <class Void>
BasicMatrix<Void> cols_of(const BasicMatrix<Void>& matrix, Range cols) {
  return block_of(matrix, {0, matrix.rows}, cols);
}

/// A matrix that is only read, and may be conjugated on the way.
struct Factor {
  ConstMatrix matrix;
  bool is_conjugated = false;

  [[nodiscard]] Factor with(const ConstMatrix& other) const { return {other, is_conjugated}; }
  /// Its adjoint if `conjugates`, and otherwise its transpose.
  [[nodiscard]] Factor mirrored(bool conjugates) const {
    return {transposed(matrix), is_conjugated != conjugates};
  }
};

inline Scalar conjugate_of(Scalar factor) {
  return {factor.real, factor.imag == 0 ? 0 : -factor.imag};
}

/// Equal blocks of a square matrix, each `step` further along its diagonal than the one before.
struct Stairs {
  Range rows;  ///< These two are the first block's.
  Range cols;
  std::int64_t count;
  std::int64_t step;

  template <class Void>
  [[nodiscard]] BasicMatrix<Void> blocks_of(const BasicMatrix<Void>& square) const {
    return batch_of(block_of(square, rows, cols), square.row_stride + square.col_stride);
  }
  /// The rows of another matrix that have the numbers of the blocks' rows, or of their columns.
  template <class Void>
  [[nodiscard]] BasicMatrix<Void> at_rows(const BasicMatrix<Void>& matrix) const {
    return batch_of(rows_of(matrix, rows), matrix.row_stride);
  }
  template <class Void>
  [[nodiscard]] BasicMatrix<Void> at_cols(const BasicMatrix<Void>& matrix) const {
    return batch_of(rows_of(matrix, cols), matrix.row_stride);
  }
  [[nodiscard]] Stairs mirrored() const { return {cols, rows, count, step}; }

 private:
  template <class Void>
  [[nodiscard]] BasicMatrix<Void> batch_of(const BasicMatrix<Void>& first,
                                           std::int64_t stride) const {
    return first.batched(count, count > 1 ? step * stride : 0);
  }
};

/// Covers the diagonal with squares of `leaf`, and a smaller last one.
template <class Body>
void for_each_diagonal(std::int64_t side, std::int64_t leaf, const Body& body) {
  if (side >= leaf) body(Stairs{{0, leaf}, {0, leaf}, side / leaf, leaf});
  const Range rest = range_between(side / leaf * leaf, side);
  if (rest.count > 0) body(Stairs{rest, rest, 1, 0});
}

/// Covers what lies below those squares. These are the blocks of a recursion by halves, with all of
/// one depth in a batch.
template <class Body>
void for_each_below_diagonal(std::int64_t side, std::int64_t leaf, const Body& body) {
  for (std::int64_t half = leaf; half < side; half *= 2) {
    const std::int64_t whole = side / (2 * half);
    if (whole > 0) body(Stairs{{half, half}, {0, half}, whole, 2 * half});
    const std::int64_t first = 2 * half * whole;
    if (first + half < side) body(Stairs{range_between(first + half, side), {first, half}, 1, 0});
  }
}

}  // namespace polygemm::core
