// The reference BLAS's checks of arguments, and its ways of complaining. A call that fails them
// goes to the program's own BLAS, so this library complains only where there is none.
#pragma once

#include <algorithm>

#include "interop/blas/call.hpp"

namespace polygemm::drop_in {

/// The position of the first bad argument in Fortran's list, or zero.
inline int first_bad_argument(const Call& call) {
  const auto is_short = [](std::int64_t leading, std::int64_t rows) {
    return leading < std::max<std::int64_t>(rows, 1);
  };
  if (call.a_operation == Operation::invalid) return 1;
  if (call.b_operation == Operation::invalid) return 2;
  if (call.m < 0) return 3;
  if (call.n < 0) return 4;
  if (call.k < 0) return 5;
  if (is_short(call.lda, transposes(call.a_operation) ? call.k : call.m)) return 8;
  if (is_short(call.ldb, transposes(call.b_operation) ? call.n : call.k)) return 10;
  return is_short(call.ldc, call.m) ? 13 : 0;
}

/// These call the program's `xerbla_` or `cblas_xerbla`, or its BLAS's, or else print a message. If
/// `called`, the routine's name, has a suffix for 64 bits, a handler with that suffix comes first.
void complain_as_fortran(const char* called, Element element, int position);
/// `position` is in the list of the column-major call that a row-major one stands for.
void complain_as_cblas(const char* called, Element element, int position, bool is_row_major);

}  // namespace polygemm::drop_in
