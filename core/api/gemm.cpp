// The calls over strided matrices.
#include "core/base/float_environment.hpp"
#include "core/routes/epilogue_call.hpp"
#include "core/routes/product.hpp"
#include "core/runtime/graph_faults.hpp"
#include "polygemm/raw.hpp"

namespace polygemm {
namespace {

/// No kernel writes these.
bool is_fp8(Element element) { return size_bytes(element) == 1 && !is_integer(element); }

}  // namespace

void gemm(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
          const ConstMatrix& c, const Matrix& d, const Options& options) {
  const core::DefaultFloatEnvironment environment;
  if (is_fp8(d.element)) return gemm(queue, alpha, a, b, beta, c, MutableOperand(d), options);
  const core::Problem problem{alpha, a, b, beta, c, d};
  if (options.epilogue == EpilogueOptions{}) return core::run_product(queue, problem, options);
  core::run_with_epilogue(queue, problem, nullptr, options);
}

void gemm(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
          const ConstMatrix& c, const MutableOperand& d, const Options& options,
          const QuantizeOptions& quantizing) {
  const core::DefaultFloatEnvironment environment;
  const core::QuantizedOutput output{d, quantizing};
  core::run_with_epilogue(queue, {alpha, a, b, beta, c, d.values}, &output, options);
}

Plan plan(const Queue& queue, const Operand& a, const Operand& b, const ConstMatrix& d,
          const Options& options) {
  const core::DefaultFloatEnvironment environment;
  const core::Problem problem{1, a, b, 0, {}, core::as_output(d)};
  if (is_fp8(d.element)) return plan(queue, a, b, MutableOperand(problem.d), options);
  if (options.epilogue == EpilogueOptions{}) return core::plan_product(queue, problem, options);
  return core::plan_with_epilogue(queue, problem, nullptr, options);
}

Plan plan(const Queue& queue, const Operand& a, const Operand& b, const MutableOperand& d,
          const Options& options) {
  const core::DefaultFloatEnvironment environment;
  const core::QuantizedOutput output{d, {}};
  return core::plan_with_epilogue(queue, {1, a, b, 0, {}, d.values}, &output, options);
}

void wait(const Queue& queue) {
  const core::DefaultFloatEnvironment environment;
  const core::Placement placement(queue, {});
  if (placement.gpu() == nullptr) return;
  placement.gpu()->wait(placement.queue());
  core::report_graph_fault(placement);
}

}  // namespace polygemm
