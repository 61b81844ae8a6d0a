// A GEMM call of the BLAS, whichever symbol it came through.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "polygemm/element.hpp"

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

constexpr bool conjugates(Operation operation) {
  return operation == Operation::adjoint || operation == Operation::conjugate;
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

/// Whether alpha or beta is `value`, which is 0 or 1. It compares bits, because comparing numbers
/// may raise a flag, and takes a subnormal for zero in a program that flushes them.
template <class Bits, class Real>
bool has_value(const void* factor, bool is_complex, Real value) {
  std::array<Bits, 2> parts{};
  std::memcpy(parts.data(), factor, sizeof(Bits));
  if (is_complex)
    std::memcpy(&parts[1], static_cast<const char*>(factor) + sizeof(Bits), sizeof(Bits));
  const auto without_sign_of_zero = [](Bits bits) { return bits << 1U == 0 ? 0 : bits; };
  return without_sign_of_zero(parts[0]) == std::bit_cast<Bits>(value) &&
         without_sign_of_zero(parts[1]) == 0;
}

template <int Value>
bool factor_is(const void* factor, Element element) {
  return component_of(element) == Element::f32
             ? has_value<std::uint32_t>(factor, is_complex(element), float{Value})
             : has_value<std::uint64_t>(factor, is_complex(element), double{Value});
}

/// Otherwise A and B are not read, and need not exist.
inline bool has_terms(const Call& call) {
  return call.k > 0 && !factor_is<0>(call.alpha, call.element);
}

inline bool reads_c(const Call& call) { return !factor_is<0>(call.beta, call.element); }

/// The reference BLAS then reads no matrix.
inline bool changes_nothing(const Call& call) {
  return call.m == 0 || call.n == 0 || (!has_terms(call) && factor_is<1>(call.beta, call.element));
}

}  // namespace polygemm::drop_in
