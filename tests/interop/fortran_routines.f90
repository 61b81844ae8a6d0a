! Calls each routine from Fortran, against the compiler's own products. With an argument, it
! factorises a singular matrix and takes neither `info` nor `status`.
program fortran_routines
  use, intrinsic :: iso_fortran_env, only: real32, real64
  use polygemm
  implicit none
  integer, parameter :: n = 6, k = 3
  complex(real64), parameter :: one = 1, alpha = (2, -1), beta = (0, 3)
  complex(real64) :: square(n, n), definite(n, n), p(n, k), q(n, k)
  logical :: is_lower(n, n), is_diagonal(n, n)
  integer :: i, j

  is_lower = reshape([((i >= j, i=1, n), j=1, n)], [n, n])
  is_diagonal = is_lower .and. transpose(is_lower)
  square = drawn(n, n)
  definite = matmul(square, adjoint(square)) + merge(one, 0*one, is_diagonal)
  p = drawn(n, k)
  q = drawn(n, k)
  call check_failures(command_argument_count() > 0)
  call check_products()
  call check_solves()
  call check_other_kinds()
  print "(a)", "passed"

contains

  function drawn(rows, cols)
    integer, intent(in) :: rows, cols
    complex(real64) :: drawn(rows, cols)
    real(real64) :: parts(rows, cols, 2)
    parts = reshape([(modulo((i*i + rows)*cols, 101)/101d0, i=1, size(parts))], shape(parts))
    drawn = cmplx(parts(:, :, 1) - 0.5, parts(:, :, 2) - 0.5, real64)
  end function

  function adjoint(x)
    complex(real64), intent(in) :: x(:, :)
    complex(real64) :: adjoint(size(x, 2), size(x, 1))
    adjoint = conjg(transpose(x))
  end function

  subroutine require(name, holds)
    character(*), intent(in) :: name
    logical, intent(in) :: holds
    if (holds) return
    print "(2a)", "wrong: ", name
    error stop 1
  end subroutine

  subroutine compare(name, found, expected)
    character(*), intent(in) :: name
    complex(real64), intent(in) :: found(:, :), expected(:, :)
    call require(name, all(abs(found - expected) < 1d-11))
  end subroutine

  subroutine check_products()
    complex(real64) :: c(n, n), b(n, k), wide(k, n), whole(n, n)
    c = square
    call polygemm_syrk("L", "N", alpha, p, beta, c)
    call compare("syrk", c, merge(alpha*matmul(p, transpose(p)) + beta*square, square, is_lower))
    c = definite
    call polygemm_herk("L", "C", 2d0, adjoint(p), 3d0, c)
    call compare("herk", c, merge(2*matmul(p, adjoint(p)) + 3*definite, definite, is_lower))
    c = square
    whole = alpha*matmul(p, transpose(q))
    call polygemm_syr2k("u", "n", alpha, p, q, beta, c)
    call compare("syr2k", c, &
                 merge(whole + transpose(whole) + beta*square, square, transpose(is_lower)))
    c = definite
    whole = alpha*matmul(p, adjoint(q))
    call polygemm_her2k("L", "N", alpha, p, q, 3d0, c)
    call compare("her2k", c, merge(whole + adjoint(whole) + 3*definite, definite, is_lower))

    b = q
    call polygemm_symm("L", "L", alpha, square, p, beta, b)
    whole = merge(square, transpose(square), is_lower)
    call compare("symm", b, alpha*matmul(whole, p) + beta*q)
    wide = transpose(q)
    call polygemm_hemm("R", "L", alpha, merge(definite, square, is_lower), transpose(p), beta, wide)
    call compare("hemm", wide, alpha*matmul(transpose(p), definite) + beta*transpose(q))

    b = p
    whole = merge(one, merge(square, 0*one, is_lower), is_diagonal)
    call polygemm_trmm("L", "L", "C", "U", alpha, square, b)
    call compare("trmm", b, alpha*matmul(adjoint(whole), p))
    call polygemm_trsm("L", "L", "C", "U", 1/alpha, square, b)
    call compare("trsm", b, p)
  end subroutine

  subroutine check_solves()
    complex(real64) :: a(n, n), b(n, k), x(n, k), rows(k, n)
    integer :: ipiv(n), info, refinements
    logical :: fell_back
    a = definite
    b = matmul(definite, p)
    call polygemm_potrf("U", a)
    call polygemm_potrs("U", a, b(:, :2))
    call polygemm_potrs("U", a, b(:, 3))
    call compare("potrs", b, p)
    a = definite
    b = matmul(definite, p)
    call polygemm_posv_mixed("L", a, b, x, info, refinements, fell_back)
    call compare("posv_mixed", x, p)
    call require("its findings", info == 0 .and. refinements > 0 .and. .not. fell_back)
    call polygemm_posv("L", a, b)
    call compare("posv", b, p)

    a = square
    rows = transpose(matmul(adjoint(square), p))
    call polygemm_getrf(a, ipiv)
    do j = 1, k
      call polygemm_getrs("C", a, ipiv, rows(j, :))
    end do
    call compare("getrs", transpose(rows), p)
    a = square
    b = matmul(square, q)
    call polygemm_gesv_mixed(a, ipiv, b(:, 1), x(:, 1))
    call compare("gesv_mixed", x(:, :1), q(:, :1))
    call polygemm_gesv(a, ipiv, b)
    call compare("gesv", b, q)
  end subroutine

  subroutine check_other_kinds()
    real(real32) :: single(2, 2), b(2)
    real(real64) :: spaced(4, 4)
    complex(real32) :: z(1, 1)
    type(polygemm_context) :: context
    integer :: ipiv(2)
    single = reshape([0, 2, 4, 1], [2, 2])
    b = [8, 4]
    call polygemm_gesv(single, ipiv, b)
    call require("f32", all(abs(b - [1, 2]) < 1e-6) .and. all(ipiv == 2))
    spaced = 4
    spaced(3, 3) = 13
    call polygemm_potrf("L", spaced(::2, ::2))
    call require("f64", all(abs(spaced(::2, ::2) - reshape([2, 2, 4, 3], [2, 2])) < 1d-14))
    ! BF16 rounds 257 to 256.
    call polygemm_set_option(context, "operands", "bf16")
    call polygemm_syrk("L", "N", 1.0, reshape([257.0], [1, 1]), 0.0, single(:1, :1), context)
    call require("the context", nint(single(1, 1)) == 256**2)
    call polygemm_destroy(context)
    call polygemm_herk("U", "N", 2.0, reshape([(3.0, 4.0)], [1, 1]), 0.0, z)
    call require("c32", abs(z(1, 1) - 50) < 1e-5)
  end subroutine

  subroutine check_failures(is_unguarded)
    logical, intent(in) :: is_unguarded
    real(real64) :: a(3, 3)
    integer :: ipiv(3), info, status
    a = 1
    if (is_unguarded) call polygemm_getrf(a, ipiv)
    call polygemm_getrf(a, ipiv(:2), info, status=status)
    call require("too few pivots", status == polygemm_invalid_argument .and. info == 0)
    call polygemm_potrf("X", a, status=status)
    call require("a bad letter", polygemm_last_error() == "uplo is 'X'; use L or U")
    call polygemm_getrf(a, ipiv, info)
    call require("info", info == 2)
    a = 1
    call polygemm_potrf("L", a, status=status)
    call require("a bad pivot", status == polygemm_bad_pivot)
  end subroutine

end program
