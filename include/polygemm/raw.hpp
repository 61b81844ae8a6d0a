// The library over pointers, strides and a stream. This header needs no Kokkos.
#pragma once

#include <complex>

#include "polygemm/error.hpp"
#include "polygemm/inventory.hpp"
#include "polygemm/operand.hpp"
#include "polygemm/options.hpp"
#include "polygemm/plan.hpp"
#include "polygemm/quantize.hpp"
#include "polygemm/queue.hpp"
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

/// Says what `gemm` would do with these arguments, or throws its refusal. No element is read, and
/// a null pointer stands for an aligned one.
Plan plan(const Queue& queue, const Operand& a, const Operand& b, const ConstMatrix& d,
          const Options& options = {});

}  // namespace polygemm
