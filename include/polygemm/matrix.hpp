// Untyped descriptions of matrices. They own nothing.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "polygemm/format.hpp"
#include "polygemm/number.hpp"

namespace polygemm {

/// Element (b, i, j) lies `b * batch_stride + i * row_stride + j * col_stride` elements after
/// `data`. Elements narrower than a byte are packed without gaps, from the lowest bit upward.
template <class Void>
struct BasicMatrix {
  Void* data = nullptr;
  Element element = Element::f32;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 0;
  std::int64_t batch = 1;  ///< An input with one matrix serves the whole batch.
  std::int64_t batch_stride = 0;

  /// `count` such matrices, `stride` elements apart.
  [[nodiscard]] constexpr BasicMatrix batched(std::int64_t count, std::int64_t stride) const {
    return {data, element, rows, cols, row_stride, col_stride, count, stride};
  }

  template <std::same_as<const void> Const>
  constexpr operator BasicMatrix<Const>() const {
    return {data, element, rows, cols, row_stride, col_stride, batch, batch_stride};
  }

  friend constexpr bool operator==(const BasicMatrix&, const BasicMatrix&) = default;
};

using Matrix = BasicMatrix<void>;
using ConstMatrix = BasicMatrix<const void>;

namespace detail {
template <class T>
using MatrixOf = std::conditional_t<std::is_const_v<T>, ConstMatrix, Matrix>;
}

template <class Void>
constexpr BasicMatrix<Void> transposed(const BasicMatrix<Void>& m) {
  return {m.data, m.element, m.cols, m.rows, m.col_stride, m.row_stride, m.batch, m.batch_stride};
}

/// A `leading` of zero means that rows follow each other without a gap.
template <class T>
constexpr detail::MatrixOf<T> row_major(T* data, std::int64_t rows, std::int64_t cols,
                                        std::int64_t leading = 0) {
  return {data, element_of<T>, rows, cols, leading == 0 ? cols : leading, 1};
}

template <class T>
constexpr detail::MatrixOf<T> col_major(T* data, std::int64_t rows, std::int64_t cols,
                                        std::int64_t leading = 0) {
  return {data, element_of<T>, rows, cols, 1, leading == 0 ? rows : leading};
}

/// From the first byte of the matrix to its last.
template <class Void>
constexpr std::int64_t span_bytes(const BasicMatrix<Void>& m) {
  if (m.rows == 0 || m.cols == 0 || m.batch == 0) return 0;
  const std::int64_t last =
      (m.batch - 1) * m.batch_stride + (m.rows - 1) * m.row_stride + (m.cols - 1) * m.col_stride;
  return ((last + 1) * size_bits(m.element) + 7) / 8;
}

}  // namespace polygemm
