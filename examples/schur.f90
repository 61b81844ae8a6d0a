! A Schur complement from Fortran, on sections of one array, and then a complex product.
program schur
  use, intrinsic :: iso_fortran_env, only: real32, real64
  use polygemm
  implicit none
  integer, parameter :: n = 120, p = 40
  real(real64) :: a(n, n), expected(n - p, n - p)
  real(real32) :: x(30, 8), y(30, 8)
  complex(real32) :: z(30, 8), overlaps(4, 8)
  type(polygemm_context) :: context
  type(polygemm_counts) :: counts
  integer :: status

  call random_number(a)
  expected = a(p + 1:, p + 1:) - matmul(a(p + 1:, :p), a(:p, p + 1:))
  call polygemm_set_option(context, "accuracy", "reproducible")
  call polygemm_count_emulation(.true.)
  call polygemm_gemm(-1d0, a(p + 1:, :p), a(:p, p + 1:), 1d0, a(p + 1:, p + 1:), context=context)
  call polygemm_emulation_counts(counts)
  if (counts%products(polygemm_emulated) /= 1 .or. sum(counts%elements) /= (n - p)**2) error stop 1
  call polygemm_destroy(context)
  call check("Schur complement", maxval(abs(a(p + 1:, p + 1:) - expected)), 1d-12)

  call random_number(x)
  call random_number(y)
  z = cmplx(x, y)
  call polygemm_gemm((0.0, 1.0), z(:, ::2), z, (0.0, 0.0), overlaps, transa="C")
  overlaps = overlaps - (0.0, 1.0)*matmul(conjg(transpose(z(:, ::2))), z)
  call check("overlaps", real(maxval(abs(overlaps)), real64), 1d-4)

  call polygemm_gemm(1.0, x, x, 0.0, y, status=status)
  if (status /= polygemm_invalid_argument) error stop 1
  print "(2a)", "refused, as it should be: ", polygemm_last_error()

contains

  subroutine check(name, error, bound)
    character(*), intent(in) :: name
    real(real64), intent(in) :: error, bound
    print "(a, ': error ', es8.1)", name, error
    if (.not. error < bound) error stop 1
  end subroutine

end program
