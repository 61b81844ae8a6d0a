! All that does not depend on the type of number: contexts, failures and the calls into C.
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none
  private

  public :: polygemm_context, polygemm_set_option, polygemm_set_queue
  public :: polygemm_destroy, polygemm_last_error
  public :: polygemm_counts, polygemm_count_emulation, polygemm_emulation_counts
  ! The module `polygemm` hides these from programs.
  public :: f64, f32, c32, c64, matrix, distance, multiply, run_routine

  integer, parameter, public :: polygemm_success = 0, polygemm_invalid_argument = 1, &
    polygemm_unsupported = 2, polygemm_device_failed = 3, polygemm_out_of_memory = 4, &
    polygemm_bad_pivot = 5
  integer, parameter, public :: polygemm_host = 0, polygemm_cuda = 1, polygemm_hip = 2
  integer, parameter, public :: polygemm_emulated = 1, polygemm_not_planned = 2, &
    polygemm_out_of_range = 3, polygemm_too_spread = 4, polygemm_native_better = 5
  integer(c_int32_t), parameter :: f64 = 0, f32 = 1, c32 = 17, c64 = 18
  !> In the order of the C interface's `polygemm_routine`.
  character(*), parameter :: routines(16) = [character(10) :: "syrk", "herk", "syr2k", "her2k", &
    "symm", "hemm", "trmm", "trsm", "potrf", "potrs", "posv", "getrf", "getrs", "gesv", &
    "posv_mixed", "gesv_mixed"]

  !> Holds a queue and options. It is made when first set, and a copy shares it.
  type :: polygemm_context
    private
    type(c_ptr) :: handle = c_null_ptr
  end type

  !> The products, and the elements of their results, that had each outcome.
  type, bind(c) :: polygemm_counts
    integer(c_int64_t) :: products(polygemm_native_better) = 0, elements(polygemm_native_better) = 0
  end type

  type, bind(c) :: matrix
    type(c_ptr) :: data = c_null_ptr
    integer(c_int64_t) :: rows = 0, cols = 0, row_stride = 1, col_stride = 1
    integer(c_int64_t) :: batch = 1, batch_stride = 0
    integer(c_int32_t) :: element = 0
    integer(c_int16_t) :: is_transposed = 0, is_conjugated = 0
    type(c_ptr) :: format = c_null_ptr, scales = c_null_ptr, tensor_scale = c_null_ptr
  end type

  type, bind(c) :: routine_call
    integer(c_int32_t) :: routine = -1
    character(kind=c_char) :: side = c_null_char, uplo = c_null_char
    character(kind=c_char) :: trans = c_null_char, diag = c_null_char
    complex(c_double) :: alpha = 0
    type(c_ptr) :: a = c_null_ptr, b = c_null_ptr
    complex(c_double) :: beta = 0
    type(c_ptr) :: c = c_null_ptr, pivots = c_null_ptr
    integer(c_int64_t) :: pivot_count = 0
    integer(c_int32_t) :: pivot_bytes = 0
  end type

  type, bind(c) :: findings
    integer(c_int64_t) :: info
    integer(c_int32_t) :: refinements, fell_back
  end type

  interface
    integer(c_int) function c_create(context) bind(c, name="polygemm_create")
      import
      type(c_ptr), intent(inout) :: context
    end function
    subroutine c_destroy(context) bind(c, name="polygemm_destroy")
      import
      type(c_ptr), value :: context
    end subroutine
    integer(c_int) function c_set_queue(context, platform, stream, device) &
        bind(c, name="polygemm_set_queue")
      import
      type(c_ptr), value :: context, stream
      integer(c_int), value :: platform, device
    end function
    integer(c_int) function c_set_option(context, name, value) bind(c, name="polygemm_set_option")
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in) :: name(*), value(*)
    end function
    integer(c_int) function c_gemm(context, alpha, a, b, beta, c, d) &
        bind(c, name="polygemm_gemm_complex")
      import
      type(c_ptr), value :: context, c
      complex(c_double), intent(in) :: alpha, beta
      type(matrix), intent(in) :: a, b, d
    end function
    integer(c_int) function c_run_routine(context, whole, found) &
        bind(c, name="polygemm_run_routine")
      import
      type(c_ptr), value :: context
      type(routine_call), intent(in) :: whole
      type(findings), intent(out) :: found
    end function
    subroutine c_count_emulation(is_on) bind(c, name="polygemm_count_emulation")
      import
      integer(c_int), value :: is_on
    end subroutine
    integer(c_int) function c_emulation_counts(counts) bind(c, name="polygemm_emulation_counts")
      import
      type(polygemm_counts), intent(out) :: counts
    end function
    type(c_ptr) function c_last_error() bind(c, name="polygemm_last_error")
      import
    end function
    integer(c_size_t) function c_length(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  !> The cause of this thread's latest failure.
  function polygemm_last_error() result(message)
    character(:), allocatable :: message
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(c_last_error(), letters, [c_length(c_last_error())])
    message = transfer(letters, repeat(" ", size(letters)))
  end function

  !> Names and values are those of the C interface, such as "accuracy" and "reproducible".
  subroutine polygemm_set_option(context, name, value, status)
    type(polygemm_context), intent(inout) :: context
    character(*), intent(in) :: name, value
    integer, intent(out), optional :: status
    integer(c_int) :: code
    code = opened(context)
    if (code == polygemm_success) &
      code = c_set_option(context%handle, trim(name)//c_null_char, trim(value)//c_null_char)
    call conclude(code, status)
  end subroutine

  !> For arrays on a GPU. By default it takes the default stream of the current device.
  subroutine polygemm_set_queue(context, platform, stream, device, status)
    type(polygemm_context), intent(inout) :: context
    integer, intent(in) :: platform
    type(c_ptr), intent(in), optional :: stream
    integer, intent(in), optional :: device
    integer, intent(out), optional :: status
    type(c_ptr) :: own_stream
    integer(c_int) :: code, own_device
    own_stream = c_null_ptr
    own_device = -1
    if (present(stream)) own_stream = stream
    if (present(device)) own_device = int(device, c_int)
    code = opened(context)
    if (code == polygemm_success) &
      code = c_set_queue(context%handle, int(platform, c_int), own_stream, own_device)
    call conclude(code, status)
  end subroutine

  !> Starts or stops counting the products of all threads.
  subroutine polygemm_count_emulation(is_on)
    logical, intent(in) :: is_on
    call c_count_emulation(merge(1_c_int, 0_c_int, is_on))
  end subroutine

  !> The totals so far, without a product that a GPU has not yet reached.
  subroutine polygemm_emulation_counts(counts, status)
    type(polygemm_counts), intent(out) :: counts
    integer, intent(out), optional :: status
    call conclude(c_emulation_counts(counts), status)
  end subroutine

  subroutine polygemm_destroy(context)
    type(polygemm_context), intent(inout) :: context
    call c_destroy(context%handle)
    context%handle = c_null_ptr
  end subroutine

  integer(c_int) function opened(context)
    type(polygemm_context), intent(inout) :: context
    opened = polygemm_success
    if (.not. c_associated(context%handle)) opened = c_create(context%handle)
  end function

  type(c_ptr) function handle_of(context)
    type(polygemm_context), intent(in), optional :: context
    handle_of = c_null_ptr
    if (present(context)) handle_of = context%handle
  end function

  subroutine conclude(code, status)
    integer(c_int), intent(in) :: code
    integer, intent(out), optional :: status
    if (present(status)) then
      status = code
    else if (code /= polygemm_success) then
      write (error_unit, "(2a)") "polygemm: ", polygemm_last_error()
      error stop 2
    end if
  end subroutine

  !> In elements of that many bits.
  integer(c_int64_t) function distance(from, to, bits)
    type(c_ptr), intent(in) :: from, to
    integer, intent(in) :: bits
    distance = (transfer(to, 0_c_intptr_t) - transfer(from, 0_c_intptr_t))/(bits/8)
  end function

  !> Returns false for a letter that names no operation.
  logical function apply(operation, operand)
    character, intent(in), optional :: operation
    type(matrix), intent(inout) :: operand
    apply = .true.
    if (.not. present(operation)) return
    apply = index("NnTtCc", operation) > 0
    if (index("TtCc", operation) > 0) operand%is_transposed = 1
    if (index("Cc", operation) > 0) operand%is_conjugated = 1
  end function

  subroutine multiply(alpha, a, b, beta, c, transa, transb, context, status)
    complex(c_double), intent(in) :: alpha, beta
    type(matrix), value :: a, b, c
    character, intent(in), optional :: transa, transb
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status
    ! The C interface then names the flag as the cause.
    if (.not. apply(transa, a)) a%is_transposed = -1
    if (.not. apply(transb, b)) b%is_transposed = -1
    call conclude(c_gemm(handle_of(context), alpha, a, b, beta, c_null_ptr, c), status)
  end subroutine

  !> Runs any routine but GEMM. A caller that takes `info` is not stopped by a bad pivot.
  subroutine run_routine(name, context, status, a, b, c, alpha, beta, side, uplo, trans, diag, &
                         ipiv, info, refinements, fell_back)
    character(*), intent(in) :: name
    type(polygemm_context), intent(in), optional :: context
    integer, intent(out), optional :: status, info, refinements
    type(matrix), intent(in), target :: a
    type(matrix), intent(in), target, optional :: b, c
    complex(c_double), intent(in), optional :: alpha, beta
    character, intent(in), optional :: side, uplo, trans, diag
    ! Some routines write these and others only read them, so they have no intent.
    integer, contiguous, target, optional :: ipiv(:)
    logical, intent(out), optional :: fell_back
    type(routine_call) :: whole
    type(findings) :: found
    integer(c_int) :: code
    whole%routine = int(maxloc(merge(1, 0, routines == name), 1) - 1, c_int32_t)
    whole%a = c_loc(a)
    if (present(b)) whole%b = c_loc(b)
    if (present(c)) whole%c = c_loc(c)
    if (present(alpha)) whole%alpha = alpha
    if (present(beta)) whole%beta = beta
    if (present(side)) whole%side = side
    if (present(uplo)) whole%uplo = uplo
    if (present(trans)) whole%trans = trans
    if (present(diag)) whole%diag = diag
    if (present(ipiv)) then
      whole%pivot_count = size(ipiv, 1, c_int64_t)
      whole%pivot_bytes = int(storage_size(ipiv)/8, c_int32_t)
      if (size(ipiv) > 0) whole%pivots = c_loc(ipiv(1))
    end if
    code = c_run_routine(handle_of(context), whole, found)
    if (present(info)) info = int(found%info)
    if (present(refinements)) refinements = int(found%refinements)
    if (present(fell_back)) fell_back = found%fell_back /= 0
    if (code == polygemm_bad_pivot .and. present(info) .and. .not. present(status)) return
    call conclude(code, status)
  end subroutine
