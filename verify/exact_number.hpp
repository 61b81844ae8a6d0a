// The oracle's own reading of the number formats. It shares neither code nor tables with the
// library's codec, so that a mistake in one cannot hide in the other.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "polygemm/matrix.hpp"

namespace polygemm::verify {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

double value_of_code(Element element, std::uint64_t code);

/// `value` must be one that the element holds.
std::uint64_t code_of_value(Element element, double value);

/// Whether the element has a code that is not a finite number.
bool stores_nan(Element element);

/// The nearest value, ties to even. In elements of a byte or less a finite value saturates, unless
/// they are told not to and able. An infinity saturates only in those that store no NaN.
double rounded(Element element, double value, bool saturate = true);

double largest_value(Element element);

double value_of_scale(ScaleEncoding encoding, std::uint64_t code);
/// The nearest, ties to even, or else the next above. Saturates.
std::uint64_t code_of_scale(ScaleEncoding encoding, double value, bool upward = false);

/// Zero for integers.
double least_normal(Element element);

/// The scale that the documented rule gives a block whose largest magnitude is `largest`.
double scale_for(Element element, double largest);

/// An input with one matrix serves every `batch`.
std::uint64_t read_code(const ConstMatrix& matrix, std::int64_t batch, std::int64_t row,
                        std::int64_t col);
double read(const ConstMatrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t col);
void write(const Matrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t col,
           double value);

/// The real or the imaginary parts of a complex matrix, or a real matrix itself.
template <class Void>
BasicMatrix<Void> part_of(const BasicMatrix<Void>& matrix, bool imaginary) {
  if (!is_complex(matrix.element)) return matrix;
  using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
  const Element element = component_of(matrix.element);
  return {static_cast<Byte*>(matrix.data) +
              (imaginary && matrix.data != nullptr ? size_bytes(element) : 0),
          element,
          matrix.rows,
          matrix.cols,
          2 * matrix.row_stride,
          2 * matrix.col_stride,
          matrix.batch,
          2 * matrix.batch_stride};
}

}  // namespace polygemm::verify
