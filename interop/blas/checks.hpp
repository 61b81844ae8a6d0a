// The reference's checks of arguments, and its ways of complaining. A call that fails them goes to
// the program's own BLAS, so this library complains only where there is none.
#pragma once

#include <algorithm>

#include "interop/blas/call.hpp"

namespace polygemm::drop_in {

/// Only GEMM may conjugate without transposing, and an update of a complex C must keep its
/// symmetry.
inline bool takes_its_operation(const Call& call) {
  if (call.a_operation == Operation::invalid) return false;
  if (call.a_operation == Operation::conjugate) return call.family() == Family::general;
  if (call.family() != Family::update || !is_complex(call.element)) return true;
  return call.a_operation !=
         (call.signature->is_hermitian_update() ? Operation::transpose : Operation::adjoint);
}

/// These give the first in Fortran's list, by its letter in a `Signature`, or else zero.
inline char first_bad_choice(const Call& call) {
  if (call.side != 'L' && call.side != 'R') return 's';
  if (call.triangle != 'L' && call.triangle != 'U') return 'u';
  if (!takes_its_operation(call)) return 't';
  if (call.b_operation == Operation::invalid) return 'o';
  return call.diagonal != 'N' && call.diagonal != 'U' ? 'd' : 0;
}

inline char first_bad_argument(const Call& call) {
  const auto is_short = [&](std::int64_t leading, char matrix) {
    return leading < std::max<std::int64_t>(extents_of(call, matrix).rows, 1);
  };
  if (const char choice = first_bad_choice(call)) return choice;
  if (call.m < 0 && call.signature->has('m')) return 'm';
  if (call.n < 0) return 'n';
  if (call.k < 0) return 'k';
  if (is_short(call.lda, 'A')) return 'a';
  if (is_short(call.ldb, 'B')) return 'b';
  return is_short(call.ldc, 'C') ? 'c' : 0;
}

/// These call the program's `xerbla_` or `cblas_xerbla`, or its BLAS's, or else print a message. If
/// `called`, the routine's name, has a suffix for 64 bits, a handler with that suffix comes first.
void complain_as_fortran(const char* called, const Call& call, char argument);
/// `argument` is of the column-major call that a row-major one stands for, or zero for the layout.
void complain_as_cblas(const char* called, const Call& call, char argument, bool is_row_major);

}  // namespace polygemm::drop_in
