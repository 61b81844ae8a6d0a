// The library over pointers, strides and a stream. This header needs no Kokkos.
#pragma once

#include <complex>
#include <concepts>

#include "polygemm/batches.hpp"
#include "polygemm/catalogue.hpp"
#include "polygemm/emulation_counts.hpp"
#include "polygemm/error.hpp"
#include "polygemm/inventory.hpp"
#include "polygemm/operand.hpp"
#include "polygemm/options.hpp"
#include "polygemm/plan.hpp"
#include "polygemm/quantize.hpp"
#include "polygemm/queue.hpp"
#include "polygemm/routines.hpp"
#include "polygemm/scalar.hpp"
#include "polygemm/systolic.hpp"

namespace polygemm {

template <>
struct ElementOf<std::complex<double>> : ElementConstant<Element::c64> {};
template <>
struct ElementOf<std::complex<float>> : ElementConstant<Element::c32> {};

/// D = alpha A B + beta C. C is either D itself or apart from it, and is not read when beta is
/// zero; A and B are not read when alpha is zero. If anything is complex, D must be.
void gemm(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
          const ConstMatrix& c, const Matrix& d, const Options& options = {});

/// C = alpha A B + beta C.
inline void gemm(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
                 const Matrix& c, const Options& options = {}) {
  gemm(queue, alpha, a, b, beta, c, c, options);
}

/// The same, with D rounded as `quantize` would round it, which also finds its scales.
void gemm(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
          const ConstMatrix& c, const MutableOperand& d, const Options& options = {},
          const QuantizeOptions& quantizing = {});

/// C = alpha A B + beta C, where any of the three may come from `by_pointers`.
void gemm(const Queue& queue, Scalar alpha, const ConstBatch& a, const ConstBatch& b, Scalar beta,
          const Batch& c, const Options& options = {});

/// The product of each group.
void gemm(const Queue& queue, Scalar alpha, const Groups& groups, Scalar beta,
          const Options& options = {});

/// The groups in which matrix i of B multiplies the rows of A from `ends[i - 1]` up to `ends[i]`,
/// into the same rows of C. The queue reads `ends`, clamps them to ascend within the rows, and
/// writes the lists to `memory`, which must have `divided_rows_bytes` and be aligned as a pointer
/// is. The lists have one more group than the result counts: the remaining rows, with a K of zero.
Groups divide_rows(const Queue& queue, const Operand& a, const Operand& b, const Matrix& c,
                   RowOffsets ends, void* memory);

// Each `plan` says what `gemm` would do with the same arguments, or throws its refusal. No element
// is read, and a null pointer stands for an aligned one. Its workspace is enough for that call.

Plan plan(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
          const ConstMatrix& c, const Matrix& d, const Options& options = {});
inline Plan plan(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
                 const Matrix& c, const Options& options = {}) {
  return plan(queue, alpha, a, b, beta, c, c, options);
}
Plan plan(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
          const ConstMatrix& c, const MutableOperand& d, const Options& options = {});
Plan plan(const Queue& queue, Scalar alpha, const ConstBatch& a, const ConstBatch& b, Scalar beta,
          const ConstBatch& c, const Options& options = {});
/// Its bound and its time are those of typical groups. On the host, so is its workspace.
Plan plan(const Queue& queue, Scalar alpha, const Groups& groups, Scalar beta,
          const Options& options = {});

// The same for an alpha of one and a beta of zero.

Plan plan(const Queue& queue, const Operand& a, const Operand& b, const ConstMatrix& d,
          const Options& options = {});
// A template, so that a D in braces means a ConstMatrix alone.
template <std::same_as<Matrix> Writable>
Plan plan(const Queue& queue, const Operand& a, const Operand& b, const Writable& d,
          const Options& options = {}) {
  return plan(queue, a, b, ConstMatrix(d), options);
}
Plan plan(const Queue& queue, const Operand& a, const Operand& b, const MutableOperand& d,
          const Options& options = {});
Plan plan(const Queue& queue, const ConstBatch& a, const ConstBatch& b, const ConstBatch& c,
          const Options& options = {});
Plan plan(const Queue& queue, const Groups& groups, const Options& options = {});

}  // namespace polygemm
