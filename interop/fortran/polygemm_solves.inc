! The solves for one type of number, and for right-hand sides of one rank.
  subroutine POTRS(uplo, a, b, context, status)
    character, intent(in) :: uplo
    NUMBER, intent(in), target :: a(:, :)
    NUMBER, intent(inout), target :: b(EXTENTS)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status
    call run_routine("potrs", context, status, described(a), described(b), uplo=uplo)
  end subroutine

  subroutine POSV(uplo, a, b, info, context, status)
    character, intent(in) :: uplo
    NUMBER, intent(inout), target :: a(:, :), b(EXTENTS)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status, info
    call run_routine("posv", context, status, described(a), described(b), uplo=uplo, info=info)
  end subroutine

  subroutine GETRS(trans, a, ipiv, b, context, status)
    character, intent(in) :: trans
    NUMBER, intent(in), target :: a(:, :)
    NUMBER, intent(inout), target :: b(EXTENTS)
    integer, intent(in), target :: ipiv(:)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status
    call run_routine("getrs", context, status, described(a), described(b), trans=trans, ipiv=ipiv)
  end subroutine

  subroutine GESV(a, ipiv, b, info, context, status)
    NUMBER, intent(inout), target :: a(:, :), b(EXTENTS)
    integer, intent(out), target :: ipiv(:)
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status, info
    call run_routine("gesv", context, status, described(a), described(b), ipiv=ipiv, info=info)
  end subroutine

  subroutine POSV_MIXED(uplo, a, b, x, info, refinements, fell_back, context, status)
    character, intent(in) :: uplo
    NUMBER, intent(in), target :: b(EXTENTS)
    NUMBER, intent(inout), target :: a(:, :), x(EXTENTS)
    logical, intent(out), optional :: fell_back
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status, info, refinements
    call run_routine("posv_mixed", context, status, described(a), described(b), described(x), &
                     uplo=uplo, info=info, refinements=refinements, fell_back=fell_back)
  end subroutine

  subroutine GESV_MIXED(a, ipiv, b, x, info, refinements, fell_back, context, status)
    NUMBER, intent(in), target :: b(EXTENTS)
    NUMBER, intent(inout), target :: a(:, :), x(EXTENTS)
    integer, intent(out), target :: ipiv(:)
    logical, intent(out), optional :: fell_back
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status, info, refinements
    call run_routine("gesv_mixed", context, status, described(a), described(b), described(x), &
                     ipiv=ipiv, info=info, refinements=refinements, fell_back=fell_back)
  end subroutine
#undef POTRS
#undef POSV
#undef GETRS
#undef GESV
#undef POSV_MIXED
#undef GESV_MIXED
#undef EXTENTS
