// One GEMM call over Kokkos views. Calls are ordered on the execution space's stream and do not
// synchronise it. raw.hpp states the rules on C and D, which hold here too.
#pragma once

#include <type_traits>

#include "polygemm/quantize_views.hpp"
#include "polygemm/raw.hpp"
#include "polygemm/routine_views.hpp"
#include "polygemm/team.hpp"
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

/// D = alpha A B + beta C, rounded to the format of D, whose scales it finds.
template <detail::ExecutionSpace Space, detail::ViewOperand A, detail::ViewOperand B,
          detail::ViewMatrix C, class MemorySpace>
void gemm(const Space& space, Scalar alpha, const A& a, const B& b, Scalar beta, const C& c,
          const Quantized<MemorySpace>& d, const Options& options = {},
          const QuantizeOptions& quantizing = {}) {
  const detail::ProfilingRegion region("polygemm::gemm");
  gemm(detail::queue_of(space), alpha, detail::operand_of(a), detail::operand_of(b), beta,
       detail::matrix_of(c), detail::mutable_operand_of(d), options, quantizing);
}

/// D = alpha A B, in the same way.
template <detail::ExecutionSpace Space, detail::ViewOperand A, detail::ViewOperand B,
          class MemorySpace>
void gemm(const Space& space, Scalar alpha, const A& a, const B& b, const Quantized<MemorySpace>& d,
          const Options& options = {}, const QuantizeOptions& quantizing = {}) {
  const Kokkos::View<float**, MemorySpace> no_c;
  gemm(space, alpha, a, b, 0, no_c, d, options, quantizing);
}

/// C = alpha A B + beta C, where one or more of the three come from `by_pointers`.
template <detail::ExecutionSpace Space, class A, class B, class C>
  requires detail::WithAList<A, B, C>
void gemm(const Space& space, Scalar alpha, const A& a, const B& b, Scalar beta, const C& c,
          const Options& options = {}) {
  const detail::ProfilingRegion region("polygemm::gemm");
  gemm(detail::queue_of(space), alpha, ConstBatch(detail::batch_of(a)),
       ConstBatch(detail::batch_of(b)), beta, Batch(detail::batch_of(c)), options);
}

/// The product of each group.
template <detail::ExecutionSpace Space>
void gemm(const Space& space, Scalar alpha, const Groups& groups, Scalar beta,
          const Options& options = {}) {
  const detail::ProfilingRegion region("polygemm::gemm");
  gemm(detail::queue_of(space), alpha, groups, beta, options);
}

/// The groups that `ends` divides the rows of A and C into. raw.hpp has the rules.
template <detail::ExecutionSpace Space, detail::ViewOperand A, detail::ViewOperand B,
          detail::ViewMatrix C>
Groups divide_rows(const Space& space, const A& a, const B& b, const C& c, RowOffsets ends,
                   void* memory) {
  return divide_rows(detail::queue_of(space), detail::operand_of(a), detail::operand_of(b),
                     detail::matrix_of(c), ends, memory);
}

// Each `plan` says what `gemm` would do with the same arguments, or throws its refusal.

template <detail::ExecutionSpace Space, detail::ViewOperand A, detail::ViewOperand B,
          detail::ViewMatrix C, detail::ViewMatrix D>
Plan plan(const Space& space, Scalar alpha, const A& a, const B& b, Scalar beta, const C& c,
          const D& d, const Options& options = {}) {
  static_assert(std::is_same_v<decltype(detail::matrix_of(d)), Matrix>,
                "the output must be a view of non-const values");
  return plan(detail::queue_of(space), alpha, detail::operand_of(a), detail::operand_of(b), beta,
              detail::matrix_of(c), detail::matrix_of(d), options);
}

template <detail::ExecutionSpace Space, detail::ViewOperand A, detail::ViewOperand B,
          detail::ViewMatrix C>
Plan plan(const Space& space, Scalar alpha, const A& a, const B& b, Scalar beta, const C& c,
          const Options& options = {}) {
  return plan(space, alpha, a, b, beta, c, c, options);
}

template <detail::ExecutionSpace Space, detail::ViewOperand A, detail::ViewOperand B,
          detail::ViewMatrix C, class MemorySpace>
Plan plan(const Space& space, Scalar alpha, const A& a, const B& b, Scalar beta, const C& c,
          const Quantized<MemorySpace>& d, const Options& options = {}) {
  return plan(detail::queue_of(space), alpha, detail::operand_of(a), detail::operand_of(b), beta,
              detail::matrix_of(c), detail::mutable_operand_of(d), options);
}

template <detail::ExecutionSpace Space, class A, class B, class C>
  requires detail::WithAList<A, B, C>
Plan plan(const Space& space, Scalar alpha, const A& a, const B& b, Scalar beta, const C& c,
          const Options& options = {}) {
  return plan(detail::queue_of(space), alpha, ConstBatch(detail::batch_of(a)),
              ConstBatch(detail::batch_of(b)), beta, ConstBatch(detail::batch_of(c)), options);
}

template <detail::ExecutionSpace Space>
Plan plan(const Space& space, Scalar alpha, const Groups& groups, Scalar beta,
          const Options& options = {}) {
  return plan(detail::queue_of(space), alpha, groups, beta, options);
}

// The same for an alpha of one and a beta of zero.

template <detail::ExecutionSpace Space, detail::ViewOperand A, detail::ViewOperand B,
          detail::ViewMatrix D>
Plan plan(const Space& space, const A& a, const B& b, const D& d, const Options& options = {}) {
  return plan(detail::queue_of(space), detail::operand_of(a), detail::operand_of(b),
              detail::matrix_of(d), options);
}

template <detail::ExecutionSpace Space, detail::ViewOperand A, detail::ViewOperand B,
          class MemorySpace>
Plan plan(const Space& space, const A& a, const B& b, const Quantized<MemorySpace>& d,
          const Options& options = {}) {
  return plan(detail::queue_of(space), detail::operand_of(a), detail::operand_of(b),
              detail::mutable_operand_of(d), options);
}

template <detail::ExecutionSpace Space, class A, class B, class C>
  requires detail::WithAList<A, B, C>
Plan plan(const Space& space, const A& a, const B& b, const C& c, const Options& options = {}) {
  return plan(detail::queue_of(space), ConstBatch(detail::batch_of(a)),
              ConstBatch(detail::batch_of(b)), ConstBatch(detail::batch_of(c)), options);
}

template <detail::ExecutionSpace Space>
Plan plan(const Space& space, const Groups& groups, const Options& options = {}) {
  return plan(detail::queue_of(space), groups, options);
}

}  // namespace polygemm
