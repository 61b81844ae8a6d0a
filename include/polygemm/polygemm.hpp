// One GEMM call over Kokkos views. Calls are ordered on the execution space's stream and do not
// synchronise it. raw.hpp states the rules on C and D, which hold here too.
#pragma once

#include <type_traits>

#include "polygemm/quantize_views.hpp"
#include "polygemm/raw.hpp"
#include "polygemm/views.hpp"

namespace polygemm {

/// D = alpha A B + beta C.
template <detail::ExecutionSpace Space, detail::ViewOperand A, detail::ViewOperand B,
          detail::ViewMatrix C, detail::ViewMatrix D>
void gemm(const Space& space, Scalar alpha, const A& a, const B& b, Scalar beta, const C& c,
          const D& d, const Options& options = {}) {
  static_assert(std::is_same_v<decltype(detail::matrix_of(d)), Matrix>,
                "the output must be a view of non-const values");
  const detail::ProfilingRegion region("polygemm::gemm");
  gemm(detail::queue_of(space), alpha, detail::operand_of(a), detail::operand_of(b), beta,
       detail::matrix_of(c), detail::matrix_of(d), options);
}

/// C = alpha A B + beta C.
template <detail::ExecutionSpace Space, detail::ViewOperand A, detail::ViewOperand B,
          detail::ViewMatrix C>
void gemm(const Space& space, Scalar alpha, const A& a, const B& b, Scalar beta, const C& c,
          const Options& options = {}) {
  gemm(space, alpha, a, b, beta, c, c, options);
}

/// Says what `gemm` would do with these arguments, or throws its refusal.
template <detail::ExecutionSpace Space, detail::ViewOperand A, detail::ViewOperand B,
          detail::ViewMatrix D>
Plan plan(const Space& space, const A& a, const B& b, const D& d, const Options& options = {}) {
  return plan(detail::queue_of(space), detail::operand_of(a), detail::operand_of(b),
              detail::matrix_of(d), options);
}

}  // namespace polygemm
