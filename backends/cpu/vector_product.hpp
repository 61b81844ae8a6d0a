// A product whose M or N is one. A GEMM would pack its matrix, and GEMV and the dot product read it
// once. They are given no factors, because a GEMV may multiply x by alpha, where that could
// underflow, and may multiply y by a beta of zero, which would keep its NaNs.
#pragma once

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

#include "backends/cpu/blas.hpp"
#include "backends/cpu/blocks.hpp"
#include "backends/cpu/special_values.hpp"

namespace polygemm::cpu {

/// OpenBLAS gives a GEMV or a dot product of up to this many terms only one thread.
inline constexpr std::int64_t serial_vector_terms = (1 << 12) - 1;
/// A BLAS may copy a vector to a buffer of a fixed size.
inline constexpr std::int64_t longest_vector = 1 << 18;

/// Whether to try `multiply_by_vector`. Many threads gain more from a batch of GEMMs that run side
/// by side than from GEMVs that must take turns.
template <class Number>
bool suits_vectors(const Blas& blas, const Matrix& d, std::int64_t k,
                   std::int64_t serial_terms_of_gemm) {
  constexpr int many = 4;
  if ((d.rows > 1 && d.cols > 1) || !blas.has_gemv_and_dot<Number>()) return false;
  const std::int64_t outputs = d.rows * d.cols;
  return outputs <= serial_vector_terms / k || outputs > serial_terms_of_gemm / k ||
         d.batch < many || core::plain_threads() < many;
}

/// A GEMV that adds up columns may skip those whose factor is zero, and so lose their NaNs and
/// infinities.
template <class Number>
bool zeros_hide_non_finite(int m, int k, const BlasMatrix<Number>& a, const BlasVector<Number>& x) {
  if (!a.is_transposed) return false;
  for (std::ptrdiff_t col = 0; col < k; ++col) {
    if (x.data[col * x.stride] == Number{} && !are_finite(parts_of(a.data + col * a.leading, m)))
      return true;
  }
  return false;
}

/// C = A B, or with `adds` C += A B, where m or n is one. Returns false, and leaves C as it was, if
/// this needs a GEMM.
template <class Number>
bool multiply_by_vector(const Blas& blas, int m, int n, int k, BlasMatrix<Number> a,
                        BlasMatrix<Number> b, bool adds, Number* c, int c_leading) {
  if (n > 1) {
    a = std::exchange(b, a.transposed()).transposed();
    m = n;
    c_leading = 1;
  }
  const BlasVector<Number> x = first_row_of(b.transposed());
  // No routine conjugates x, but the conjugate of the whole product has it as it is.
  a.is_conjugated = a.is_conjugated != b.is_conjugated;
  if (m > 1 && (!blas.can_read(a) || zeros_hide_non_finite(m, k, a, x))) return false;
  const auto change_c = [&](const auto& changed) {
    for (std::ptrdiff_t row = 0; row < m; ++row) c[row * c_leading] = changed(c[row * c_leading]);
  };
  const auto conjugate_c = [&] {
    if constexpr (!std::is_floating_point_v<Number>) {
      // Unlike a negation, the subtraction makes no negative zero.
      if (b.is_conjugated) change_c([](Number z) { return Number{z.real(), 0 - z.imag()}; });
    }
  };
  if (adds) {
    conjugate_c();
  } else {
    change_c([](const Number& /*old*/) { return Number{}; });
  }
  if (m == 1) {
    *c += blas.dot(k, first_row_of(a), x, a.is_conjugated);
  } else {
    blas.gemv<Number>(m, k, a, x, 1, c, c_leading);
  }
  conjugate_c();
  return true;
}

}  // namespace polygemm::cpu
