// The exported routines, under each name that a BLAS gives them. POLYGEMM_BLAS_INTEGER is the type
// that the plain names take.
#include <cstdint>
#include <utility>

#include "interop/blas/checks.hpp"
#include "interop/blas/engine_loader.hpp"

namespace polygemm::drop_in {
namespace {

Operation operation_of(char letter) {
  switch (letter) {
    case 'N':
    case 'n': return Operation::none;
    case 'T':
    case 't': return Operation::transpose;
    case 'C':
    case 'c': return Operation::adjoint;
    case 'R':
    case 'r': return Operation::conjugate;
    default: return Operation::invalid;
  }
}

Operation operation_of_code(int code) {
  const unsigned index = static_cast<unsigned>(code) - cblas::first_operation;
  return index < cblas::operations.size() ? operation_of(cblas::operations[index])
                                          : Operation::invalid;
}

/// The program's own BLAS may well accept the call. Returns false if nothing took it.
bool dispatch_invalid(const Call& call, const Next& next, const PassOn& pass_on) {
  if (engine().take_invalid(call, next, pass_on)) return true;
  // No state is held, as the handler of bad arguments may leave by `longjmp`.
  if (next.is_namesake) pass_on();
  return next.is_namesake;
}

void from_fortran(const Call& call, const Next& next, const PassOn& pass_on) {
  const int position = first_bad_argument(call);
  if (position == 0) return engine().dispatch(call, next, pass_on);
  if (!dispatch_invalid(call, next, pass_on))
    complain_as_fortran(next.name, call.element, position);
}

void from_cblas(int layout, Call call, const Next& next, const PassOn& pass_on) {
  const bool is_row_major = layout == cblas::row_major;
  const bool has_layout = is_row_major || layout == cblas::col_major;
  // The operations are checked in the caller's order.
  const bool has_operations =
      call.a_operation != Operation::invalid && call.b_operation != Operation::invalid;
  if (is_row_major && has_operations) {
    std::swap(call.a_operation, call.b_operation);
    std::swap(call.m, call.n);
    std::swap(call.a, call.b);
    std::swap(call.lda, call.ldb);
  }
  // Without a layout, the operations mean nothing.
  if (!has_layout) call.a_operation = Operation::invalid;
  const int position = first_bad_argument(call);
  if (position == 0) return engine().dispatch(call, next, pass_on);
  if (!dispatch_invalid(call, next, pass_on))
    complain_as_cblas(next.name, call.element, has_layout ? position + 1 : 1, is_row_major);
}

/// CBLAS passes real factors by value, and complex ones by address.
const void* address_of(const float& factor) { return &factor; }
const void* address_of(const double& factor) { return &factor; }
const void* address_of(const void* factor) { return factor; }

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-reserved-identifier): types, and given names.
#define POLYGEMM_FORTRAN(name, Int, element)                                                      \
  extern "C" [[gnu::visibility("default")]] void name(                                            \
      const char* trans_a, const char* trans_b, const Int* m, const Int* n, const Int* k,         \
      const void* alpha, const void* a, const Int* lda, const void* b, const Int* ldb,            \
      const void* beta, void* c, const Int* ldc) {                                                \
    static constinit NextFinder finder(#name, #name, sizeof(Int) == 8);                           \
    const Next next = finder.next_for(__builtin_return_address(0));                               \
    const auto pass_on = [&] {                                                                    \
      reinterpret_cast<FortranRoutine>(next.routine)(trans_a, trans_b, m, n, k, alpha, a, lda, b, \
                                                     ldb, beta, c, ldc, 1, 1);                    \
    };                                                                                            \
    from_fortran({Element::element, operation_of(*trans_a), operation_of(*trans_b), *m, *n, *k,   \
                  alpha, a, *lda, b, *ldb, beta, c, *ldc},                                        \
                 next, PassOn(&pass_on));                                                         \
  }

// Each integer arrives in a whole register or stack slot. It is passed on whole, so that a call
// goes through unchanged even if the program's integers are wider than `Int`.
#define POLYGEMM_CBLAS(name, fortran_name, Int, element, Factor)                                 \
  extern "C" [[gnu::visibility("default")]] void name(                                           \
      int layout, int trans_a, int trans_b, Slot m, Slot n, Slot k, Factor alpha, const void* a, \
      Slot lda, const void* b, Slot ldb, Factor beta, void* c, Slot ldc) {                       \
    static constinit NextFinder finder(#name, #fortran_name, sizeof(Int) == 8);                  \
    const Next next = finder.next_for(__builtin_return_address(0));                              \
    const auto pass_on = [&] {                                                                   \
      reinterpret_cast<CblasRoutine<Factor>>(next.routine)(layout, trans_a, trans_b, m, n, k,    \
                                                           alpha, a, lda, b, ldb, beta, c, ldc); \
    };                                                                                           \
    const auto in = [](Slot slot) { return static_cast<Int>(slot); };                            \
    from_cblas(                                                                                  \
        layout,                                                                                  \
        {Element::element, operation_of_code(trans_a), operation_of_code(trans_b), in(m), in(n), \
         in(k), address_of(alpha), a, in(lda), b, in(ldb), address_of(beta), c, in(ldc)},        \
        next, PassOn(&pass_on));                                                                 \
  }

// The suffixes are those of the reference and of OpenBLAS. The wheels of NumPy and SciPy add a
// prefix.
#define POLYGEMM_ROUTINE(gemm, element, Factor)                                      \
  POLYGEMM_FORTRAN(gemm##_, POLYGEMM_BLAS_INTEGER, element)                          \
  POLYGEMM_FORTRAN(gemm##_64_, std::int64_t, element)                                \
  POLYGEMM_FORTRAN(scipy_##gemm##_, std::int32_t, element)                           \
  POLYGEMM_FORTRAN(scipy_##gemm##_64_, std::int64_t, element)                        \
  POLYGEMM_CBLAS(cblas_##gemm, gemm##_, POLYGEMM_BLAS_INTEGER, element, Factor)      \
  POLYGEMM_CBLAS(cblas_##gemm##_64, gemm##_64_, std::int64_t, element, Factor)       \
  POLYGEMM_CBLAS(cblas_##gemm##64_, gemm##_64_, std::int64_t, element, Factor)       \
  POLYGEMM_CBLAS(scipy_cblas_##gemm, scipy_##gemm##_, std::int32_t, element, Factor) \
  POLYGEMM_CBLAS(scipy_cblas_##gemm##64_, scipy_##gemm##_64_, std::int64_t, element, Factor)
// NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier)

POLYGEMM_ROUTINE(sgemm, f32, float)
POLYGEMM_ROUTINE(dgemm, f64, double)
POLYGEMM_ROUTINE(cgemm, c32, const void*)
POLYGEMM_ROUTINE(zgemm, c64, const void*)

}  // namespace polygemm::drop_in
