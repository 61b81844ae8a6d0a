// A complex product with a large D and a short K, which a second pass over D would slow. Its
// operands are small, so they are checked instead. If no sum can then be infinite, the BLAS's
// complex alpha does no harm, and the BLAS writes D itself.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>

#include "backends/cpu/blocks.hpp"
#include "backends/cpu/special_values.hpp"

namespace polygemm::cpu {

/// Whether no sum of up to 2^32 products of such numbers can overflow. `matrix` is `stored`, as the
/// BLAS reads it.
template <class Real>
bool is_moderate(const BlasMatrix<std::complex<Real>>& matrix, const ConstMatrix& stored) {
  const Real limit = std::ldexp(Real{1}, std::numeric_limits<Real>::max_exponent / 2 - 20);
  const ConstMatrix lines = matrix.is_transposed ? transposed(stored) : stored;
  for (std::int64_t batch = 0; batch < lines.batch; ++batch) {
    for (std::int64_t row = 0; row < lines.rows; ++row) {
      if (!are_below(parts_of(matrix.data + core::offset_of(lines, {batch, row, 0}), lines.cols),
                     limit))
        return false;
    }
  }
  return true;
}

/// `a` and `b` are the step's, as rows x K. Returns false, and leaves D as it was, unless the
/// product is such an update.
template <class Real>
bool update_in_place(const Blas& blas, const core::MultiplyStep& step,
                     const BlasMatrix<std::complex<Real>>& a,
                     const BlasMatrix<std::complex<Real>>& b, const Queue& queue) {
  using Number = std::complex<Real>;
  constexpr std::int64_t least_side = 256;
  const core::Epilogue& epilogue = step.epilogue;
  const Matrix& d = epilogue.d;
  const std::int64_t k = step.a.cols;
  const std::optional<int> leading = leading_of<Number>(d);
  // OpenBLAS is known to leave C alone for a beta of one, and so to keep its parts apart.
  if (std::min(d.rows, d.cols) < std::max(least_side, 2 * k) || d.rows > largest_int || !leading ||
      !blas_can_finish(epilogue) || !blas.is_openblas() || !blas.has_gemm<Number>() ||
      !is_moderate(a, step.a) || !is_moderate(b, step.b))
    return false;
  const auto beta = static_cast<Real>(epilogue.beta);
  const auto update = [&](const Queue& threads, std::nullptr_t, const host::Window& whole) {
    const auto from = [&](BlasMatrix<Number> matrix, const ConstMatrix& stored) {
      matrix.data += core::offset_of(stored, whole.corner);
      return matrix;
    };
    Number* const c = static_cast<Number*>(d.data) + core::offset_of(d, whole.corner);
    if (beta != 0 && beta != 1) {
      in_bands(threads, whole, [&](const host::Window& band, std::int64_t first) {
        for (std::int64_t row = first; row < first + band.rows; ++row) {
          for (Number& each : std::span(c + row * *leading, band.cols)) each *= beta;
        }
      });
    }
    blas.gemm<Number>(static_cast<int>(d.rows), static_cast<int>(d.cols), static_cast<int>(k),
                      static_cast<Real>(epilogue.alpha), from(a, step.a),
                      from(b, step.b).transposed(), beta == 0 ? 0 : 1, c, *leading);
  };
  for_each_block(
      blas, queue, d, k, {d.rows, d.cols, k, serial_complex_terms}, [] { return nullptr; }, update);
  return true;
}

}  // namespace polygemm::cpu
