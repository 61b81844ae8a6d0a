! The generic product for one type of number.
  subroutine GEMM(alpha, a, b, beta, c, transa, transb, context, status)
    NUMBER, intent(in) :: alpha, beta
    NUMBER, intent(in), target :: a(:, :), b(:, :)
    NUMBER, intent(inout), target :: c(:, :)
    character, intent(in), optional :: transa, transb
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status
    call multiply(cmplx(alpha, kind=c_double), described(a), described(b), &
                  cmplx(beta, kind=c_double), described(c), transa, transb, context, status)
  contains
    type(matrix) function described(x)
      NUMBER, intent(in), target :: x(:, :)
      described = matrix(rows=size(x, 1, c_int64_t), cols=size(x, 2, c_int64_t), element=ELEMENT)
      if (described%rows == 0 .or. described%cols == 0) return
      described%data = c_loc(x(1, 1))
      described%col_stride = described%rows
      if (described%rows > 1) &
        described%row_stride = distance(described%data, c_loc(x(2, 1)), storage_size(x))
      if (described%cols > 1) &
        described%col_stride = distance(described%data, c_loc(x(1, 2)), storage_size(x))
    end function
  end subroutine
#undef GEMM
#undef NUMBER
#undef ELEMENT
