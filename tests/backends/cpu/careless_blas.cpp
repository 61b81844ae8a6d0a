// A BLAS that takes the liberties that real ones do. Its GEMV skips the zeros of x, scales x by
// alpha, and multiplies y by a beta of zero. It knows only the standard codes of CBLAS, and only
// row-major matrices. With POLYGEMM_ONLY_REAL_GEMM it has nothing but SGEMM and DGEMM.
#include <atomic>
#include <complex>
#include <cstddef>
#include <cstdlib>
#include <type_traits>

namespace {

constexpr int as_stored = 111;
constexpr int adjoint = 113;

std::atomic<const char*> last_called = "";

template <class Number>
Number element(const Number* matrix, int code, int leading, std::ptrdiff_t row,
               std::ptrdiff_t col) {
  if (code < as_stored || code > adjoint) std::abort();
  const Number stored = matrix[code == as_stored ? row * leading + col : col * leading + row];
  if constexpr (!std::is_floating_point_v<Number>) {
    if (code == adjoint) return std::conj(stored);
  }
  return stored;
}

template <class Number>
void gemm(int a_code, int b_code, int m, int n, int k, Number alpha, const Number* a, int lda,
          const Number* b, int ldb, Number beta, Number* c, int ldc) {
  last_called = std::is_floating_point_v<Number> ? "real gemm" : "complex gemm";
  for (std::ptrdiff_t row = 0; row < m; ++row) {
    for (std::ptrdiff_t col = 0; col < n; ++col) {
      Number sum{};
      for (int term = 0; term < k; ++term)
        sum += element(a, a_code, lda, row, term) * element(b, b_code, ldb, term, col);
      Number& result = c[row * ldc + col];
      result = beta == Number{} ? alpha * sum : alpha * sum + beta * result;
    }
  }
}

template <class Number>
void gemv(int code, int rows, int cols, Number alpha, const Number* a, int lda, const Number* x,
          int x_stride, Number beta, Number* y, int y_stride) {
  last_called = "gemv";
  const bool adds_columns = code != as_stored;
  for (std::ptrdiff_t row = 0; row < (adds_columns ? cols : rows); ++row) {
    y[row * y_stride] *= beta;
    for (std::ptrdiff_t term = 0; term < (adds_columns ? rows : cols); ++term) {
      if (adds_columns && x[term * x_stride] == Number{}) continue;
      y[row * y_stride] += alpha * x[term * x_stride] * element(a, code, lda, row, term);
    }
  }
}

template <class Number>
Number dot(int code, int k, const Number* x, int x_stride, const Number* y, int y_stride) {
  last_called = "dot";
  Number sum{};
  for (std::ptrdiff_t term = 0; term < k; ++term)
    sum += element(x + term * x_stride, code, 1, 0, 0) * y[term * y_stride];
  return sum;
}

/// Complex factors come by address.
template <class Number>
Number value_of(Number factor) {
  return factor;
}
template <class Number>
Number value_of(const Number* factor) {
  return *factor;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define POLYGEMM_GEMM(name, Number, Factor)                                                        \
  void name(int /*layout*/, int a_code, int b_code, int m, int n, int k, Factor alpha,             \
            const Number* a, int lda, const Number* b, int ldb, Factor beta, Number* c, int ldc) { \
    gemm(a_code, b_code, m, n, k, value_of(alpha), a, lda, b, ldb, value_of(beta), c, ldc);        \
  }
#define POLYGEMM_GEMV(name, Number, Factor)                                                       \
  void name(int /*layout*/, int code, int rows, int cols, Factor alpha, const Number* a, int lda, \
            const Number* x, int x_stride, Factor beta, Number* y, int y_stride) {                \
    gemv(code, rows, cols, value_of(alpha), a, lda, x, x_stride, value_of(beta), y, y_stride);    \
  }
#define POLYGEMM_REAL_DOT(name, Number)                                              \
  Number name(int k, const Number* x, int x_stride, const Number* y, int y_stride) { \
    return dot(as_stored, k, x, x_stride, y, y_stride);                              \
  }
#define POLYGEMM_COMPLEX_DOT(name, Number, code)                                                \
  void name(int k, const Number* x, int x_stride, const Number* y, int y_stride, Number* sum) { \
    *sum = dot(code, k, x, x_stride, y, y_stride);                                              \
  }
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {

const char* last_routine() { return last_called; }

POLYGEMM_GEMM(cblas_sgemm, float, float)
POLYGEMM_GEMM(cblas_dgemm, double, double)
#ifndef POLYGEMM_ONLY_REAL_GEMM
POLYGEMM_GEMM(cblas_cgemm, std::complex<float>, const std::complex<float>*)
POLYGEMM_GEMM(cblas_zgemm, std::complex<double>, const std::complex<double>*)
POLYGEMM_GEMV(cblas_sgemv, float, float)
POLYGEMM_GEMV(cblas_dgemv, double, double)
POLYGEMM_GEMV(cblas_cgemv, std::complex<float>, const std::complex<float>*)
POLYGEMM_GEMV(cblas_zgemv, std::complex<double>, const std::complex<double>*)
POLYGEMM_REAL_DOT(cblas_sdot, float)
POLYGEMM_REAL_DOT(cblas_ddot, double)
POLYGEMM_COMPLEX_DOT(cblas_cdotu_sub, std::complex<float>, as_stored)
POLYGEMM_COMPLEX_DOT(cblas_cdotc_sub, std::complex<float>, adjoint)
POLYGEMM_COMPLEX_DOT(cblas_zdotu_sub, std::complex<double>, as_stored)
POLYGEMM_COMPLEX_DOT(cblas_zdotc_sub, std::complex<double>, adjoint)
#endif
}
