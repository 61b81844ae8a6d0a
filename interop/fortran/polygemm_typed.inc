! The generic subroutines for one type of number. They work on arrays or their sections, in place,
! and stop the program on a failure unless `status` is present. The routines other than GEMM have
! the arguments of their namesakes in the BLAS or LAPACK, less the extents.
  use, intrinsic :: iso_c_binding
  use polygemm_base
  implicit none
  private

  public :: polygemm_gemm, polygemm_syrk, polygemm_herk, polygemm_syr2k, polygemm_her2k, &
    polygemm_symm, polygemm_hemm, polygemm_trmm, polygemm_trsm, polygemm_potrf, polygemm_getrf, &
    polygemm_potrs, polygemm_posv, polygemm_getrs, polygemm_gesv, polygemm_posv_mixed, &
    polygemm_gesv_mixed

  interface polygemm_gemm
    module procedure gemm
  end interface
  interface polygemm_syrk
    module procedure syrk
  end interface
  interface polygemm_herk
    module procedure herk
  end interface
  interface polygemm_syr2k
    module procedure syr2k
  end interface
  interface polygemm_her2k
    module procedure her2k
  end interface
  interface polygemm_symm
    module procedure symm
  end interface
  interface polygemm_hemm
    module procedure hemm
  end interface
  interface polygemm_trmm
    module procedure trmm
  end interface
  interface polygemm_trsm
    module procedure trsm
  end interface
  interface polygemm_potrf
    module procedure potrf
  end interface
  interface polygemm_getrf
    module procedure getrf
  end interface
  interface polygemm_potrs
    module procedure potrs, potrs_vector
  end interface
  interface polygemm_posv
    module procedure posv, posv_vector
  end interface
  interface polygemm_getrs
    module procedure getrs, getrs_vector
  end interface
  interface polygemm_gesv
    module procedure gesv, gesv_vector
  end interface
  interface polygemm_posv_mixed
    module procedure posv_mixed, posv_mixed_vector
  end interface
  interface polygemm_gesv_mixed
    module procedure gesv_mixed, gesv_mixed_vector
  end interface
  interface described
    module procedure described_matrix, described_vector
  end interface

contains

  type(matrix) function described_matrix(x) result(whole)
    NUMBER, intent(in), target :: x(:, :)
    whole = matrix(rows=size(x, 1, c_int64_t), cols=size(x, 2, c_int64_t), element=ELEMENT)
    if (whole%rows == 0 .or. whole%cols == 0) return
    whole%data = c_loc(x(1, 1))
    whole%col_stride = whole%rows
    if (whole%rows > 1) whole%row_stride = distance(whole%data, c_loc(x(2, 1)), storage_size(x))
    if (whole%cols > 1) whole%col_stride = distance(whole%data, c_loc(x(1, 2)), storage_size(x))
  end function

  type(matrix) function described_vector(x) result(column)
    NUMBER, intent(in), target :: x(:)
    column = matrix(rows=size(x, 1, c_int64_t), cols=1, element=ELEMENT)
    if (column%rows > 0) column%data = c_loc(x(1))
    if (column%rows > 1) column%row_stride = distance(column%data, c_loc(x(2)), storage_size(x))
  end function

  !> C = alpha op(A) op(B) + beta C.
  subroutine gemm(alpha, a, b, beta, c, transa, transb, context, status)
    NUMBER, intent(in) :: alpha, beta
    NUMBER, intent(in), target :: a(:, :), b(:, :)
    NUMBER, intent(inout), target :: c(:, :)
    character, intent(in), optional :: transa, transb
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status
    call multiply(cmplx(alpha, kind=c_double), described(a), described(b), &
                  cmplx(beta, kind=c_double), described(c), transa, transb, context, status)
  end subroutine

  subroutine syrk(uplo, trans, alpha, a, beta, c, context, status)
    character, intent(in) :: uplo, trans
    NUMBER, intent(in) :: alpha, beta
    NUMBER, intent(in), target :: a(:, :)
    NUMBER, intent(inout), target :: c(:, :)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status
    call run_routine("syrk", context, status, described(a), c=described(c), &
                     alpha=cmplx(alpha, kind=c_double), beta=cmplx(beta, kind=c_double), &
                     uplo=uplo, trans=trans)
  end subroutine

  subroutine herk(uplo, trans, alpha, a, beta, c, context, status)
    character, intent(in) :: uplo, trans
    REAL_NUMBER, intent(in) :: alpha, beta
    NUMBER, intent(in), target :: a(:, :)
    NUMBER, intent(inout), target :: c(:, :)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status
    call run_routine("herk", context, status, described(a), c=described(c), &
                     alpha=cmplx(alpha, kind=c_double), beta=cmplx(beta, kind=c_double), &
                     uplo=uplo, trans=trans)
  end subroutine

  subroutine syr2k(uplo, trans, alpha, a, b, beta, c, context, status)
    character, intent(in) :: uplo, trans
    NUMBER, intent(in) :: alpha, beta
    NUMBER, intent(in), target :: a(:, :), b(:, :)
    NUMBER, intent(inout), target :: c(:, :)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status
    call run_routine("syr2k", context, status, described(a), described(b), described(c), &
                     alpha=cmplx(alpha, kind=c_double), beta=cmplx(beta, kind=c_double), &
                     uplo=uplo, trans=trans)
  end subroutine

  subroutine her2k(uplo, trans, alpha, a, b, beta, c, context, status)
    character, intent(in) :: uplo, trans
    NUMBER, intent(in) :: alpha
    REAL_NUMBER, intent(in) :: beta
    NUMBER, intent(in), target :: a(:, :), b(:, :)
    NUMBER, intent(inout), target :: c(:, :)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status
    call run_routine("her2k", context, status, described(a), described(b), described(c), &
                     alpha=cmplx(alpha, kind=c_double), beta=cmplx(beta, kind=c_double), &
                     uplo=uplo, trans=trans)
  end subroutine

  subroutine symm(side, uplo, alpha, a, b, beta, c, context, status)
    character, intent(in) :: side, uplo
    NUMBER, intent(in) :: alpha, beta
    NUMBER, intent(in), target :: a(:, :), b(:, :)
    NUMBER, intent(inout), target :: c(:, :)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status
    call run_routine("symm", context, status, described(a), described(b), described(c), &
                     alpha=cmplx(alpha, kind=c_double), beta=cmplx(beta, kind=c_double), &
                     side=side, uplo=uplo)
  end subroutine

  subroutine hemm(side, uplo, alpha, a, b, beta, c, context, status)
    character, intent(in) :: side, uplo
    NUMBER, intent(in) :: alpha, beta
    NUMBER, intent(in), target :: a(:, :), b(:, :)
    NUMBER, intent(inout), target :: c(:, :)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status
    call run_routine("hemm", context, status, described(a), described(b), described(c), &
                     alpha=cmplx(alpha, kind=c_double), beta=cmplx(beta, kind=c_double), &
                     side=side, uplo=uplo)
  end subroutine

  subroutine trmm(side, uplo, trans, diag, alpha, a, b, context, status)
    character, intent(in) :: side, uplo, trans, diag
    NUMBER, intent(in) :: alpha
    NUMBER, intent(in), target :: a(:, :)
    NUMBER, intent(inout), target :: b(:, :)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status
    call run_routine("trmm", context, status, described(a), described(b), &
                     alpha=cmplx(alpha, kind=c_double), side=side, uplo=uplo, trans=trans, &
                     diag=diag)
  end subroutine

  subroutine trsm(side, uplo, trans, diag, alpha, a, b, context, status)
    character, intent(in) :: side, uplo, trans, diag
    NUMBER, intent(in) :: alpha
    NUMBER, intent(in), target :: a(:, :)
    NUMBER, intent(inout), target :: b(:, :)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status
    call run_routine("trsm", context, status, described(a), described(b), &
                     alpha=cmplx(alpha, kind=c_double), side=side, uplo=uplo, trans=trans, &
                     diag=diag)
  end subroutine

  subroutine potrf(uplo, a, info, context, status)
    character, intent(in) :: uplo
    NUMBER, intent(inout), target :: a(:, :)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status, info
    call run_routine("potrf", context, status, described(a), uplo=uplo, info=info)
  end subroutine

  subroutine getrf(a, ipiv, info, context, status)
    NUMBER, intent(inout), target :: a(:, :)
    integer, intent(out), target :: ipiv(:)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status, info
    call run_routine("getrf", context, status, described(a), ipiv=ipiv, info=info)
  end subroutine

#define EXTENTS :, :
#define POTRS potrs
#define POSV posv
#define GETRS getrs
#define GESV gesv
#define POSV_MIXED posv_mixed
#define GESV_MIXED gesv_mixed
#include "polygemm_solves.inc"

#define EXTENTS :
#define POTRS potrs_vector
#define POSV posv_vector
#define GETRS getrs_vector
#define GESV gesv_vector
#define POSV_MIXED posv_mixed_vector
#define GESV_MIXED gesv_mixed_vector
#include "polygemm_solves.inc"

#undef NUMBER
#undef REAL_NUMBER
#undef ELEMENT
