// The C interface's routines other than GEMM. Each describes its call, and one function runs it.
#include <array>
#include <cstdint>
#include <string_view>

#include "interop/c/arguments.hpp"
#include "polygemm/detail/bad_pivot.hpp"
#include "polygemm/detail/letters.hpp"
#include "polygemm/polygemm.h"
#include "polygemm/routine_call.hpp"

// A call names only what its routine takes.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

namespace {

using namespace polygemm;
using namespace polygemm::c_api;

static_assert(POLYGEMM_TRSM == static_cast<int>(Routine::trsm) &&
              POLYGEMM_GESV_MIXED == static_cast<int>(Routine::gesv_mixed));

/// In the order of `polygemm_routine`: the initials of side, uplo, trans and diag, and the matrices
/// after A.
constexpr auto arguments_taken =
    std::to_array<std::string_view>({"utC", "utC", "utBC", "utBC", "suBC", "suBC", "sutdB", "sutdB",
                                     "u", "uB", "uB", "", "tB", "B", "uBX", "BX"});
static_assert(arguments_taken.size() == POLYGEMM_GESV_MIXED + 1);

/// Reads only what the routine takes, so that the rest may be zero and nothing else may.
RoutineCall routine_call_of(const polygemm_routine_call* pointer) {
  const polygemm_routine_call& given = required("the call", pointer);
  if (given.routine < 0 || given.routine > POLYGEMM_GESV_MIXED)
    core::throw_invalid_argument("the routine is ", given.routine,
                                 ", which is no polygemm_routine");
  const auto takes = [&](char argument) {
    return arguments_taken.at(given.routine).find(argument) != std::string_view::npos;
  };
  RoutineCall call{.routine = static_cast<Routine>(given.routine),
                   .alpha = {given.alpha[0], given.alpha[1]},
                   .a = plain("A", given.a),
                   .beta = {given.beta[0], given.beta[1]}};
  if (takes('s')) call.side = detail::side_of(given.side);
  if (takes('u')) call.triangle = detail::triangle_of(given.uplo);
  if (takes('t')) call.transpose = detail::transpose_of(given.trans);
  if (takes('d')) call.diagonal = detail::diagonal_of(given.diag);
  if (takes('B')) call.b = plain("B", given.b);
  if (takes('C')) call.c = plain("C", given.c);
  if (takes('X')) call.c = plain("X", given.c);
  call.pivots.data = given.pivots;
  if (given.pivot_count != 0) call.pivots.count = given.pivot_count;
  if (given.pivot_bytes != 0) call.pivots.bytes_each = given.pivot_bytes;
  return call;
}

polygemm_status run_listed(const polygemm_context* context, const polygemm_routine_call& call,
                           polygemm_findings* findings = nullptr) {
  return polygemm_run_routine(context, &call, findings);
}

}  // namespace

polygemm_status polygemm_run_routine(const polygemm_context* context,
                                     const polygemm_routine_call* call,
                                     polygemm_findings* findings) {
  Outcome outcome;
  const polygemm_status status = status_of([&] {
    const auto& [queue, options] = or_default(context);
    const RoutineCall own = routine_call_of(call);
    outcome = run_routine(queue, own, options);
    if (outcome.info != 0)
      fail(POLYGEMM_BAD_PIVOT, detail::describe_bad_pivot(own.routine, outcome.info));
  });
  if (findings != nullptr)
    *findings = {outcome.info, outcome.refinements, outcome.fell_back ? 1 : 0};
  return outcome.info != 0 ? POLYGEMM_BAD_PIVOT : status;
}

polygemm_status polygemm_plan_routine(const polygemm_context* context,
                                      const polygemm_routine_call* call,
                                      polygemm_summary* summary) {
  return status_of([&] {
    const auto& [queue, options] = or_default(context);
    required("the summary", summary) =
        summary_of(plan_routine(queue, routine_call_of(call), options));
  });
}

polygemm_status polygemm_syrk(const polygemm_context* context, char uplo, char trans, double alpha,
                              const polygemm_matrix* a, double beta, const polygemm_matrix* c) {
  return run_listed(context, {.routine = POLYGEMM_SYRK,
                              .uplo = uplo,
                              .trans = trans,
                              .alpha = {alpha, 0},
                              .a = a,
                              .beta = {beta, 0},
                              .c = c});
}

polygemm_status polygemm_herk(const polygemm_context* context, char uplo, char trans, double alpha,
                              const polygemm_matrix* a, double beta, const polygemm_matrix* c) {
  return run_listed(context, {.routine = POLYGEMM_HERK,
                              .uplo = uplo,
                              .trans = trans,
                              .alpha = {alpha, 0},
                              .a = a,
                              .beta = {beta, 0},
                              .c = c});
}

polygemm_status polygemm_syr2k(const polygemm_context* context, char uplo, char trans, double alpha,
                               const polygemm_matrix* a, const polygemm_matrix* b, double beta,
                               const polygemm_matrix* c) {
  return run_listed(context, {.routine = POLYGEMM_SYR2K,
                              .uplo = uplo,
                              .trans = trans,
                              .alpha = {alpha, 0},
                              .a = a,
                              .b = b,
                              .beta = {beta, 0},
                              .c = c});
}

polygemm_status polygemm_her2k(const polygemm_context* context, char uplo, char trans, double alpha,
                               const polygemm_matrix* a, const polygemm_matrix* b, double beta,
                               const polygemm_matrix* c) {
  return run_listed(context, {.routine = POLYGEMM_HER2K,
                              .uplo = uplo,
                              .trans = trans,
                              .alpha = {alpha, 0},
                              .a = a,
                              .b = b,
                              .beta = {beta, 0},
                              .c = c});
}

polygemm_status polygemm_symm(const polygemm_context* context, char side, char uplo, double alpha,
                              const polygemm_matrix* a, const polygemm_matrix* b, double beta,
                              const polygemm_matrix* c) {
  return run_listed(context, {.routine = POLYGEMM_SYMM,
                              .side = side,
                              .uplo = uplo,
                              .alpha = {alpha, 0},
                              .a = a,
                              .b = b,
                              .beta = {beta, 0},
                              .c = c});
}

polygemm_status polygemm_hemm(const polygemm_context* context, char side, char uplo, double alpha,
                              const polygemm_matrix* a, const polygemm_matrix* b, double beta,
                              const polygemm_matrix* c) {
  return run_listed(context, {.routine = POLYGEMM_HEMM,
                              .side = side,
                              .uplo = uplo,
                              .alpha = {alpha, 0},
                              .a = a,
                              .b = b,
                              .beta = {beta, 0},
                              .c = c});
}

polygemm_status polygemm_trmm(const polygemm_context* context, char side, char uplo, char trans,
                              char diag, double alpha, const polygemm_matrix* a,
                              const polygemm_matrix* b) {
  return run_listed(context, {.routine = POLYGEMM_TRMM,
                              .side = side,
                              .uplo = uplo,
                              .trans = trans,
                              .diag = diag,
                              .alpha = {alpha, 0},
                              .a = a,
                              .b = b});
}

polygemm_status polygemm_trsm(const polygemm_context* context, char side, char uplo, char trans,
                              char diag, double alpha, const polygemm_matrix* a,
                              const polygemm_matrix* b) {
  return run_listed(context, {.routine = POLYGEMM_TRSM,
                              .side = side,
                              .uplo = uplo,
                              .trans = trans,
                              .diag = diag,
                              .alpha = {alpha, 0},
                              .a = a,
                              .b = b});
}

polygemm_status polygemm_potrf(const polygemm_context* context, char uplo, const polygemm_matrix* a,
                               polygemm_findings* findings) {
  return run_listed(context, {.routine = POLYGEMM_POTRF, .uplo = uplo, .a = a}, findings);
}

polygemm_status polygemm_potrs(const polygemm_context* context, char uplo, const polygemm_matrix* a,
                               const polygemm_matrix* b) {
  return run_listed(context, {.routine = POLYGEMM_POTRS, .uplo = uplo, .a = a, .b = b});
}

polygemm_status polygemm_posv(const polygemm_context* context, char uplo, const polygemm_matrix* a,
                              const polygemm_matrix* b, polygemm_findings* findings) {
  return run_listed(context, {.routine = POLYGEMM_POSV, .uplo = uplo, .a = a, .b = b}, findings);
}

polygemm_status polygemm_getrf(const polygemm_context* context, const polygemm_matrix* a,
                               int32_t* pivots, polygemm_findings* findings) {
  return run_listed(context, {.routine = POLYGEMM_GETRF, .a = a, .pivots = pivots}, findings);
}

polygemm_status polygemm_getrs(const polygemm_context* context, char trans,
                               const polygemm_matrix* a, const int32_t* pivots,
                               const polygemm_matrix* b) {
  return run_listed(context, {.routine = POLYGEMM_GETRS,
                              .trans = trans,
                              .a = a,
                              .b = b,
                              .pivots = const_cast<int32_t*>(pivots)});
}

polygemm_status polygemm_gesv(const polygemm_context* context, const polygemm_matrix* a,
                              int32_t* pivots, const polygemm_matrix* b,
                              polygemm_findings* findings) {
  return run_listed(context, {.routine = POLYGEMM_GESV, .a = a, .b = b, .pivots = pivots},
                    findings);
}

polygemm_status polygemm_posv_mixed(const polygemm_context* context, char uplo,
                                    const polygemm_matrix* a, const polygemm_matrix* b,
                                    const polygemm_matrix* x, polygemm_findings* findings) {
  return run_listed(context, {.routine = POLYGEMM_POSV_MIXED, .uplo = uplo, .a = a, .b = b, .c = x},
                    findings);
}

polygemm_status polygemm_gesv_mixed(const polygemm_context* context, const polygemm_matrix* a,
                                    int32_t* pivots, const polygemm_matrix* b,
                                    const polygemm_matrix* x, polygemm_findings* findings) {
  return run_listed(context,
                    {.routine = POLYGEMM_GESV_MIXED, .a = a, .b = b, .c = x, .pivots = pivots},
                    findings);
}

#pragma GCC diagnostic pop
