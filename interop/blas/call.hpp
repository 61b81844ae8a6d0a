// A call of the BLAS or of LAPACK, whichever symbol it came through.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "interop/blas/signatures.hpp"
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

/// Column-major, as in Fortran. What its routine does not take keeps the value that it has here.
struct Call {
  const Signature* signature;
  Element element;
  int integer_bytes = 4;  ///< Of each pivot, and of `info`.
  char side = 'L';        ///< These three are capitals.
  char triangle = 'L';
  char diagonal = 'N';
  Operation a_operation = Operation::none;
  Operation b_operation = Operation::none;
  /// Every routine has all three. The result is m x n, and k is the length of its sums: the order
  /// of a square A, or the number of pivots.
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  const void* alpha = nullptr;
  const void* a = nullptr;
  std::int64_t lda = 1;
  const void* b = nullptr;
  std::int64_t ldb = 1;
  const void* beta = nullptr;
  const void* c = nullptr;
  std::int64_t ldc = 1;
  const void* pivots = nullptr;
  void* info = nullptr;

  [[nodiscard]] Family family() const { return signature->family; }
  [[nodiscard]] Element alpha_element() const {
    return signature->routine == Routine::herk ? component_of(element) : element;
  }
  [[nodiscard]] Element beta_element() const {
    return signature->is_hermitian_update() ? component_of(element) : element;
  }
};

/// Sets the extents that are not among its routine's arguments.
inline void complete_extents(Call& call) {
  switch (call.family()) {
    case Family::general: break;
    case Family::update: call.m = call.n; break;
    case Family::factorisation:
      if (!call.signature->has('n')) call.n = call.m;
      call.k = std::min(call.m, call.n);
      break;
    default: call.k = call.side == 'L' ? call.m : call.n;
  }
}

/// Where a call keeps one of its matrices.
struct Role {
  char letter;
  const void* Call::* data;
  std::int64_t Call::* leading;
};

inline constexpr std::array<Role, 3> roles{
    {{'A', &Call::a, &Call::lda}, {'B', &Call::b, &Call::ldb}, {'C', &Call::c, &Call::ldc}}};

struct Extents {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
};

/// Those of A, B or C as it is stored. They are zero if the routine has no such matrix.
inline Extents extents_of(const Call& call, char matrix) {
  const auto stored = [](Operation operation, std::int64_t rows, std::int64_t cols) {
    return transposes(operation) ? Extents{cols, rows} : Extents{rows, cols};
  };
  if (!call.signature->has(matrix)) return {};
  if (matrix == 'C') return {call.m, call.n};
  switch (call.family()) {
    case Family::general:
      return matrix == 'A' ? stored(call.a_operation, call.m, call.k)
                           : stored(call.b_operation, call.k, call.n);
    case Family::update: return stored(call.a_operation, call.n, call.k);
    case Family::factorisation: return {call.m, call.n};
    default: return matrix == 'A' ? Extents{call.k, call.k} : Extents{call.m, call.n};
  }
}

/// The values of CBLAS's enumerations.
namespace cblas {
inline constexpr int row_major = 101;
inline constexpr int col_major = 102;
inline constexpr int first_operation = 111;
inline constexpr std::string_view operations = "NTCR";
inline constexpr int first_triangle = 121;
inline constexpr int first_diagonal = 131;
inline constexpr int first_side = 141;
}  // namespace cblas

/// The letter in its routines' names.
constexpr char letter_of(Element element) {
  if (is_complex(element)) return element == Element::c32 ? 'c' : 'z';
  if (size_bytes(element) == 2) return element == Element::f16 ? 'h' : 'b';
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

/// Otherwise the matrices that are only read are not read at all, and need not exist.
inline bool has_terms(const Call& call) {
  return call.k > 0 &&
         !(call.signature->has('x') && factor_is<0>(call.alpha, call.alpha_element()));
}

inline bool is_used(const Call& call, char matrix) {
  return call.signature->writes(matrix) || (call.signature->has(matrix) && has_terms(call));
}

/// Whether the call needs the values that it overwrites.
inline bool reads_output(const Call& call) {
  return !call.signature->has('y') || !factor_is<0>(call.beta, call.beta_element());
}

/// The reference then reads no matrix. It factorises even for a solve without a right-hand side.
inline bool changes_nothing(const Call& call) {
  if (call.signature->writes('A')) return call.k == 0;
  return call.m == 0 || call.n == 0 ||
         (call.signature->has('y') && !has_terms(call) &&
          factor_is<1>(call.beta, call.beta_element()));
}

/// On a little-endian machine, the first bytes of a wide integer are the narrow one.
inline void set_info(const Call& call, std::int64_t value) {
  if (call.info != nullptr)
    std::memcpy(call.info, &value, static_cast<std::size_t>(call.integer_bytes));
}

}  // namespace polygemm::drop_in
