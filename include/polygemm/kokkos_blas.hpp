// The calls of Kokkos Kernels under other namespaces: write `polygemm::blas` for `KokkosBlas` and
// `polygemm::lapack` for `KokkosLapack`, and change nothing else.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "polygemm/detail/bad_pivot.hpp"
#include "polygemm/detail/letters.hpp"
#include "polygemm/polygemm.hpp"

namespace polygemm {
namespace detail {

inline char initial_of(const char* word) { return word == nullptr ? '\0' : *word; }

inline Operand with_operation(const char* role, const char* letter, const Operand& operand) {
  switch (initial_of(letter)) {
    case 'N':
    case 'n': return operand;
    case 'T':
    case 't': return transposed(operand);
    case 'C':
    case 'c': return adjoint(operand);
    default:
      throw Error(
          ErrorCode::invalid_argument,
          std::string(role) + " is '" + (letter == nullptr ? "" : letter) + "'; use N, T or C");
  }
}

/// For the calls that have no `info`. It is no `Error`, because A has been overwritten.
inline void require_good_pivots(Routine routine, std::int64_t info) {
  if (info != 0) throw std::runtime_error(describe_bad_pivot(routine, info));
}

/// Taken before the work starts, so that a refusal leaves the matrices untouched.
template <View Info>
auto first_element_of(const Info& info) {
  static_assert(static_cast<int>(Info::rank) == 1, "Info is a view of rank 1");
  if (info.extent(0) == 0)
    throw Error(ErrorCode::invalid_argument, "Info is empty; give it one element");
  return Kokkos::subview(info, 0);
}

}  // namespace detail

namespace blas {

/// C = alpha op(A) op(B) + beta C, in the order of the space's stream.
template <detail::ExecutionSpace Space, detail::View A, detail::View B, detail::View C>
void gemm(const Space& space, const char trans_a[], const char trans_b[],
          typename A::const_value_type& alpha, const A& a, const B& b,
          typename C::const_value_type& beta, const C& c, const Options& options = {}) {
  const detail::ProfilingRegion region("polygemm::gemm");
  polygemm::gemm(detail::queue_of(space), alpha,
                 detail::with_operation("transA", trans_a, detail::operand_of(a)),
                 detail::with_operation("transB", trans_b, detail::operand_of(b)), beta,
                 detail::matrix_of(c), options);
}

/// The same on the default instance of C's execution space.
template <detail::View A, detail::View B, detail::View C>
void gemm(const char trans_a[], const char trans_b[], typename A::const_value_type& alpha,
          const A& a, const B& b, typename C::const_value_type& beta, const C& c,
          const Options& options = {}) {
  blas::gemm(typename C::execution_space(), trans_a, trans_b, alpha, a, b, beta, c, options);
}

/// B = alpha op(A) B, or alpha B op(A). Here and below, a call without a space runs on the default
/// instance of A's.
template <detail::ExecutionSpace Space, detail::View A, detail::View B>
void trmm(const Space& space, const char side[], const char uplo[], const char trans[],
          const char diag[], typename B::const_value_type& alpha, const A& a, const B& b,
          const Options& options = {}) {
  polygemm::trmm(space, detail::side_of(detail::initial_of(side)),
                 detail::triangle_of(detail::initial_of(uplo)),
                 detail::transpose_of(detail::initial_of(trans)),
                 detail::diagonal_of(detail::initial_of(diag)), alpha, a, b, options);
}

template <detail::View A, detail::View B>
void trmm(const char side[], const char uplo[], const char trans[], const char diag[],
          typename B::const_value_type& alpha, const A& a, const B& b,
          const Options& options = {}) {
  blas::trmm(typename A::execution_space(), side, uplo, trans, diag, alpha, a, b, options);
}

/// Overwrites B with the X of op(A) X = alpha B, or of X op(A) = alpha B.
template <detail::ExecutionSpace Space, detail::View A, detail::View B>
void trsm(const Space& space, const char side[], const char uplo[], const char trans[],
          const char diag[], typename B::const_value_type& alpha, const A& a, const B& b,
          const Options& options = {}) {
  polygemm::trsm(space, detail::side_of(detail::initial_of(side)),
                 detail::triangle_of(detail::initial_of(uplo)),
                 detail::transpose_of(detail::initial_of(trans)),
                 detail::diagonal_of(detail::initial_of(diag)), alpha, a, b, options);
}

template <detail::View A, detail::View B>
void trsm(const char side[], const char uplo[], const char trans[], const char diag[],
          typename B::const_value_type& alpha, const A& a, const B& b,
          const Options& options = {}) {
  blas::trsm(typename A::execution_space(), side, uplo, trans, diag, alpha, a, b, options);
}

}  // namespace blas

namespace lapack {

/// Throws `std::runtime_error` if A is not positive definite.
template <detail::ExecutionSpace Space, detail::View A>
void potrf(const Space& space, const char uplo[], const A& a, const Options& options = {}) {
  detail::require_good_pivots(
      Routine::potrf,
      polygemm::potrf(space, detail::triangle_of(detail::initial_of(uplo)), a, options));
}

template <detail::View A>
void potrf(const char uplo[], const A& a, const Options& options = {}) {
  lapack::potrf(typename A::execution_space(), uplo, a, options);
}

/// Overwrites B with the X of A X = B, given what `potrf` left of A.
template <detail::ExecutionSpace Space, detail::View A, detail::View B>
void potrs(const Space& space, const char uplo[], const A& a, const B& b,
           const Options& options = {}) {
  polygemm::potrs(space, detail::triangle_of(detail::initial_of(uplo)), a, b, options);
}

template <detail::View A, detail::View B>
void potrs(const char uplo[], const A& a, const B& b, const Options& options = {}) {
  lapack::potrs(typename A::execution_space(), uplo, a, b, options);
}

/// Leaves LAPACK's `info` in the first element of `info`.
template <detail::ExecutionSpace Space, detail::View A, detail::View Ipiv, detail::View Info>
void getrf(const Space& space, const A& a, const Ipiv& ipiv, const Info& info,
           const Options& options = {}) {
  const auto first = detail::first_element_of(info);
  const std::int64_t column = polygemm::getrf(space, a, ipiv, options);
  Kokkos::deep_copy(space, first, static_cast<typename Info::value_type>(column));
}

template <detail::View A, detail::View Ipiv, detail::View Info>
void getrf(const A& a, const Ipiv& ipiv, const Info& info, const Options& options = {}) {
  lapack::getrf(typename A::execution_space(), a, ipiv, info, options);
}

/// Overwrites B with the X of op(A) X = B, given what `getrf` left of A.
template <detail::ExecutionSpace Space, detail::View A, detail::View Ipiv, detail::View B,
          detail::View Info>
void getrs(const Space& space, const char trans[], const A& a, const Ipiv& ipiv, const B& b,
           const Info& info, const Options& options = {}) {
  const auto first = detail::first_element_of(info);
  polygemm::getrs(space, detail::transpose_of(detail::initial_of(trans)), a, ipiv, b, options);
  Kokkos::deep_copy(space, first, 0);
}

template <detail::View A, detail::View Ipiv, detail::View B, detail::View Info>
void getrs(const char trans[], const A& a, const Ipiv& ipiv, const B& b, const Info& info,
           const Options& options = {}) {
  lapack::getrs(typename A::execution_space(), trans, a, ipiv, b, info, options);
}

/// Throws `std::runtime_error` if A is singular. It always pivots, so `ipiv` must not be empty.
template <detail::ExecutionSpace Space, detail::View A, detail::View B, detail::View Ipiv>
void gesv(const Space& space, const A& a, const B& b, const Ipiv& ipiv,
          const Options& options = {}) {
  detail::require_good_pivots(Routine::gesv, polygemm::gesv(space, a, ipiv, b, options));
}

template <detail::View A, detail::View B, detail::View Ipiv>
void gesv(const A& a, const B& b, const Ipiv& ipiv, const Options& options = {}) {
  lapack::gesv(typename A::execution_space(), a, b, ipiv, options);
}

}  // namespace lapack
}  // namespace polygemm
