// A GEMM call of the BLAS, whichever symbol it came through.
#pragma once

#include <complex>
#include <cstdint>
#include <string_view>

#include "polygemm/element.hpp"
#include "polygemm/scalar.hpp"

namespace polygemm::drop_in {

/// The reference has no `conjugate`, but programs for OpenBLAS use it.
enum class Operation : char {
  none = 'N',
  transpose = 'T',
  adjoint = 'C',
  conjugate = 'R',
  invalid = '?'
};

constexpr bool transposes(Operation operation) {
  return operation == Operation::transpose || operation == Operation::adjoint;
}

/// Column-major, as in Fortran.
struct Call {
  Element element;
  Operation a_operation;
  Operation b_operation;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  const void* alpha;
  const void* a;
  std::int64_t lda;
  const void* b;
  std::int64_t ldb;
  const void* beta;
  void* c;
  std::int64_t ldc;
};

/// The values of CBLAS's enumerations.
namespace cblas {
inline constexpr int row_major = 101;
inline constexpr int col_major = 102;
inline constexpr int first_operation = 111;
inline constexpr std::string_view operations = "NTCR";
}  // namespace cblas

/// The letter in its routines' names.
constexpr char letter_of(Element element) {
  if (is_complex(element)) return element == Element::c32 ? 'c' : 'z';
  return element == Element::f32 ? 's' : 'd';
}

inline Scalar factor_at(const void* factor, Element element) {
  switch (element) {
    case Element::f32: return *static_cast<const float*>(factor);
    case Element::f64: return *static_cast<const double*>(factor);
    case Element::c32: return *static_cast<const std::complex<float>*>(factor);
    default: return *static_cast<const std::complex<double>*>(factor);
  }
}

}  // namespace polygemm::drop_in
