#include "core/routes/routines/algorithms.hpp"

#include "core/operands/problem.hpp"
#include "core/routes/routines/factorizations.hpp"
#include "core/routes/routines/refinement.hpp"
#include "core/routes/routines/symmetric.hpp"
#include "core/routes/routines/triangular.hpp"

namespace polygemm::core {
namespace {

/// A symmetric or Hermitian matrix by its lower triangle. It is its own transpose or adjoint.
Factor by_lower_triangle(const ConstMatrix& matrix, Triangle stored, bool is_hermitian) {
  return stored == Triangle::lower ? Factor{matrix} : Factor{matrix}.mirrored(is_hermitian);
}

/// A product from the right is the transpose of one from the left.
ConstMatrix from_the_left(const RoutineCall& call, const ConstMatrix& matrix) {
  return call.side == Side::left ? matrix : transposed(matrix);
}

void run_update(Work& work, const RoutineCall& call, bool is_hermitian, bool has_b) {
  const Factor c = by_lower_triangle(call.c, call.triangle, is_hermitian);
  // If C is held as its conjugate, the whole update is conjugated.
  const auto factor_of = [&](const ConstMatrix& matrix) {
    const Factor own{matrix, c.is_conjugated};
    return call.transpose == Transpose::none ? own : own.mirrored(is_hermitian);
  };
  update_lower(work, {c.is_conjugated ? conjugate_of(call.alpha) : call.alpha, factor_of(call.a),
                      has_b ? std::optional(factor_of(call.b)) : std::nullopt, call.beta,
                      as_output(c.matrix), is_hermitian});
}

void run_symmetric(Work& work, const RoutineCall& call, bool is_hermitian) {
  Factor a = by_lower_triangle(call.a, call.triangle, is_hermitian);
  if (is_hermitian && call.side == Side::right) a.is_conjugated = !a.is_conjugated;
  multiply_symmetric(work,
                     {call.alpha,
                      a,
                      {from_the_left(call, call.b)},
                      call.beta,
                      as_output(from_the_left(call, call.c))},
                     is_hermitian);
}

void run_triangular(Work& work, const RoutineCall& call, decltype(&solve_triangular) apply) {
  TriangularMatrix a{{call.a}, call.triangle == Triangle::upper, call.diagonal == Diagonal::unit};
  if (call.transpose != Transpose::none) a = a.mirrored(call.transpose == Transpose::adjoint);
  apply(work, call.alpha, call.side == Side::left ? a : a.mirrored(false),
        as_output(from_the_left(call, call.b)));
}

Outcome run_by_cholesky(Work& work, const RoutineCall& call) {
  // The factor of a conjugate is the conjugate of the factor.
  const Factor a = by_lower_triangle(call.a, call.triangle, true);
  if (call.routine == Routine::posv_mixed)
    return solve_mixed(work, {as_output(a.matrix), a.is_conjugated, {}, call.b, as_output(call.c)});
  const std::int64_t info =
      call.routine == Routine::potrs ? 0 : factor_by_cholesky(work, as_output(a.matrix));
  if (info == 0 && call.routine != Routine::potrf) solve_by_cholesky(work, a, as_output(call.b));
  return {info};
}

Outcome run_by_lu(Work& work, const RoutineCall& call) {
  const PivotList pivots{const_cast<void*>(call.pivots.data), call.pivots.bytes_each};
  if (call.routine == Routine::gesv_mixed)
    return solve_mixed(work, {as_output(call.a), false, pivots, call.b, as_output(call.c)});
  const bool has_factors = call.routine == Routine::getrs;
  const std::int64_t info = has_factors ? 0 : factor_by_lu(work, as_output(call.a), pivots);
  if (info == 0 && call.routine != Routine::getrf)
    solve_by_lu(work, has_factors ? call.transpose : Transpose::none, call.a, pivots,
                as_output(call.b));
  return {info};
}

}  // namespace

Outcome run_algorithm(Work& work, const RoutineCall& call) {
  switch (call.routine) {
    case Routine::syrk: run_update(work, call, false, false); break;
    case Routine::herk: run_update(work, call, true, false); break;
    case Routine::syr2k: run_update(work, call, false, true); break;
    case Routine::her2k: run_update(work, call, true, true); break;
    case Routine::symm: run_symmetric(work, call, false); break;
    case Routine::hemm: run_symmetric(work, call, true); break;
    case Routine::trmm: run_triangular(work, call, multiply_triangular); break;
    case Routine::trsm: run_triangular(work, call, solve_triangular); break;
    case Routine::potrf:
    case Routine::potrs:
    case Routine::posv:
    case Routine::posv_mixed: return run_by_cholesky(work, call);
    case Routine::getrf:
    case Routine::getrs:
    case Routine::gesv:
    case Routine::gesv_mixed: return run_by_lu(work, call);
  }
  return {};
}

}  // namespace polygemm::core
