// `KokkosBlas::gemm` under another namespace: write `polygemm::blas::gemm`, and change nothing
// else.
#pragma once

#include <string>

#include "polygemm/polygemm.hpp"

namespace polygemm {
namespace detail {

inline Operand with_operation(const char* role, const char* letter, const Operand& operand) {
  switch (letter == nullptr ? '\0' : *letter) {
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

}  // namespace blas
}  // namespace polygemm
