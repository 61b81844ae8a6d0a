// The rest of level 3 of the BLAS, and LAPACK's Cholesky and LU, for `f32`, `f64`, `c32` and `c64`.
// Each takes a `Queue` and matrices, or with polygemm.hpp an execution space and views. In the
// comments, op(A) is A after its `Transpose`. docs/routines.md has the rules.
#pragma once

#include <cstdint>

#include "polygemm/detail/routine_arguments.hpp"

namespace polygemm {

/// C = alpha op(A) op(A)^T + beta C, in one triangle of C.
inline void syrk(const detail::Where& where, Triangle triangle, Transpose transpose, Scalar alpha,
                 const detail::Input& a, Scalar beta, const detail::Output& c,
                 const Options& options = {}) {
  where.run({.routine = Routine::syrk,
             .triangle = triangle,
             .transpose = transpose,
             .alpha = alpha,
             .a = a.matrix,
             .beta = beta,
             .c = c.matrix},
            options);
}

/// C = alpha op(A) op(A)^H + beta C, in one triangle of C.
inline void herk(const detail::Where& where, Triangle triangle, Transpose transpose, double alpha,
                 const detail::Input& a, double beta, const detail::Output& c,
                 const Options& options = {}) {
  where.run({.routine = Routine::herk,
             .triangle = triangle,
             .transpose = transpose,
             .alpha = alpha,
             .a = a.matrix,
             .beta = beta,
             .c = c.matrix},
            options);
}

/// C = alpha op(A) op(B)^T + alpha op(B) op(A)^T + beta C, in one triangle of C.
inline void syr2k(const detail::Where& where, Triangle triangle, Transpose transpose, Scalar alpha,
                  const detail::Input& a, const detail::Input& b, Scalar beta,
                  const detail::Output& c, const Options& options = {}) {
  where.run({.routine = Routine::syr2k,
             .triangle = triangle,
             .transpose = transpose,
             .alpha = alpha,
             .a = a.matrix,
             .b = b.matrix,
             .beta = beta,
             .c = c.matrix},
            options);
}

/// C = alpha op(A) op(B)^H + conj(alpha) op(B) op(A)^H + beta C, in one triangle of C.
inline void her2k(const detail::Where& where, Triangle triangle, Transpose transpose, Scalar alpha,
                  const detail::Input& a, const detail::Input& b, double beta,
                  const detail::Output& c, const Options& options = {}) {
  where.run({.routine = Routine::her2k,
             .triangle = triangle,
             .transpose = transpose,
             .alpha = alpha,
             .a = a.matrix,
             .b = b.matrix,
             .beta = beta,
             .c = c.matrix},
            options);
}

/// C = alpha A B + beta C, or alpha B A + beta C, for a symmetric A.
inline void symm(const detail::Where& where, Side side, Triangle triangle, Scalar alpha,
                 const detail::Input& a, const detail::Input& b, Scalar beta,
                 const detail::Output& c, const Options& options = {}) {
  where.run({.routine = Routine::symm,
             .side = side,
             .triangle = triangle,
             .alpha = alpha,
             .a = a.matrix,
             .b = b.matrix,
             .beta = beta,
             .c = c.matrix},
            options);
}

/// C = alpha A B + beta C, or alpha B A + beta C, for a Hermitian A.
inline void hemm(const detail::Where& where, Side side, Triangle triangle, Scalar alpha,
                 const detail::Input& a, const detail::Input& b, Scalar beta,
                 const detail::Output& c, const Options& options = {}) {
  where.run({.routine = Routine::hemm,
             .side = side,
             .triangle = triangle,
             .alpha = alpha,
             .a = a.matrix,
             .b = b.matrix,
             .beta = beta,
             .c = c.matrix},
            options);
}

/// B = alpha op(A) B, or alpha B op(A), for a triangular A.
inline void trmm(const detail::Where& where, Side side, Triangle triangle, Transpose transpose,
                 Diagonal diagonal, Scalar alpha, const detail::Input& a, const detail::Output& b,
                 const Options& options = {}) {
  where.run({.routine = Routine::trmm,
             .side = side,
             .triangle = triangle,
             .transpose = transpose,
             .diagonal = diagonal,
             .alpha = alpha,
             .a = a.matrix,
             .b = b.matrix},
            options);
}

/// Overwrites B with the X of op(A) X = alpha B, or of X op(A) = alpha B, for a triangular A.
inline void trsm(const detail::Where& where, Side side, Triangle triangle, Transpose transpose,
                 Diagonal diagonal, Scalar alpha, const detail::Input& a, const detail::Output& b,
                 const Options& options = {}) {
  where.run({.routine = Routine::trsm,
             .side = side,
             .triangle = triangle,
             .transpose = transpose,
             .diagonal = diagonal,
             .alpha = alpha,
             .a = a.matrix,
             .b = b.matrix},
            options);
}

/// Overwrites a triangle of a positive definite A with its Cholesky factor. Returns LAPACK's
/// `info`.
inline std::int64_t potrf(const detail::Where& where, Triangle triangle, const detail::Output& a,
                          const Options& options = {}) {
  return where.run({.routine = Routine::potrf, .triangle = triangle, .a = a.matrix}, options).info;
}

/// Overwrites B with the X of A X = B, given what `potrf` left of A.
inline void potrs(const detail::Where& where, Triangle triangle, const detail::Input& a,
                  const detail::Output& b, const Options& options = {}) {
  where.run({.routine = Routine::potrs, .triangle = triangle, .a = a.matrix, .b = b.matrix},
            options);
}

/// `potrf`, and then `potrs` if that returned zero.
inline std::int64_t posv(const detail::Where& where, Triangle triangle, const detail::Output& a,
                         const detail::Output& b, const Options& options = {}) {
  return where
      .run({.routine = Routine::posv, .triangle = triangle, .a = a.matrix, .b = b.matrix}, options)
      .info;
}

/// Overwrites A with the L and U of P A = L U, by partial pivoting. Returns LAPACK's `info`.
inline std::int64_t getrf(const detail::Where& where, const detail::Output& a,
                          const detail::PivotsOut& pivots, const Options& options = {}) {
  return where.run({.routine = Routine::getrf, .a = a.matrix, .pivots = pivots.pivots}, options)
      .info;
}

/// Overwrites B with the X of op(A) X = B, given what `getrf` left of A.
inline void getrs(const detail::Where& where, Transpose transpose, const detail::Input& a,
                  const detail::PivotsIn& pivots, const detail::Output& b,
                  const Options& options = {}) {
  where.run({.routine = Routine::getrs,
             .transpose = transpose,
             .a = a.matrix,
             .b = b.matrix,
             .pivots = pivots.pivots},
            options);
}

/// `getrf`, and then `getrs` if that returned zero.
inline std::int64_t gesv(const detail::Where& where, const detail::Output& a,
                         const detail::PivotsOut& pivots, const detail::Output& b,
                         const Options& options = {}) {
  return where
      .run({.routine = Routine::gesv, .a = a.matrix, .b = b.matrix, .pivots = pivots.pivots},
           options)
      .info;
}

/// Solves A X = B to the accuracy of FP64, by refining the solution from a factorisation in FP32.
/// A is left as it is, unless that does not converge: it is then factorised as by `posv`.
inline Outcome posv_mixed(const detail::Where& where, Triangle triangle, const detail::Output& a,
                          const detail::Input& b, const detail::Output& x,
                          const Options& options = {}) {
  return where.run({.routine = Routine::posv_mixed,
                    .triangle = triangle,
                    .a = a.matrix,
                    .b = b.matrix,
                    .c = x.matrix},
                   options);
}

/// The same for any square A. The pivots are those of the factorisation that gave X.
inline Outcome gesv_mixed(const detail::Where& where, const detail::Output& a,
                          const detail::PivotsOut& pivots, const detail::Input& b,
                          const detail::Output& x, const Options& options = {}) {
  return where.run({.routine = Routine::gesv_mixed,
                    .a = a.matrix,
                    .b = b.matrix,
                    .c = x.matrix,
                    .pivots = pivots.pivots},
                   options);
}

}  // namespace polygemm
