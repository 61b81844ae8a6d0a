// The entry points. Each describes its arguments as one `Call`.
#include <algorithm>
#include <tuple>

#include "core/api/dispatch.hpp"
#include "core/base/float_environment.hpp"
#include "core/base/text.hpp"
#include "core/base/tiling.hpp"
#include "core/operands/call_validation.hpp"
#include "core/operands/validation.hpp"
#include "core/steps/portable/access.hpp"
#include "polygemm/raw.hpp"

namespace polygemm {
namespace {

using core::Call;

/// No kernel writes FP8, so even an unscaled FP8 D goes through quantisation.
bool is_fp8(Element element) { return size_bytes(element) == 1 && !is_integer(element); }

/// The result holds a pointer to `output`.
Call quantized_call(const core::Problem& problem, const core::QuantizedOutput& output,
                    const Options& options) {
  return {.problem = problem,
          .epilogue = options.epilogue,
          .quantized_format = output.d.format,
          .quantized = &output};
}

/// Describes a pointer batch as a strided one, with the strides of aligned copies and no pointer.
ConstMatrix as_strided(const char* role, const ConstBatch& batch) {
  ConstMatrix matrices = batch.matrices;
  if (!batch.is_listed) return matrices;
  matrices.data = nullptr;
  matrices.batch_stride = 0;
  core::validate_matrix(role, matrices);
  const int bytes = size_bytes(matrices.element);
  if (bytes == 0)
    core::throw_unsupported(role, " is a list of ", name(matrices.element), ", which is packed");
  matrices.batch_stride = core::round_up(span_bytes(matrices), core::chunk_bytes) / bytes;
  return matrices;
}

Operand conjugated_if(bool is_conjugated, const Operand& operand) {
  return is_conjugated ? conjugated(operand) : operand;
}

Call batch_call(Scalar alpha, const ConstBatch& a, const ConstBatch& b, Scalar beta,
                const ConstBatch& c, const Options& options) {
  const auto list_of = [](const ConstBatch& batch) {
    return batch.is_listed ? core::PointerList(batch.pointers) : std::nullopt;
  };
  if (c.is_conjugated) core::throw_invalid_argument("C is conjugated, but only A and B can be");
  const ConstMatrix result = as_strided("C", c);
  return {.problem = {alpha, conjugated_if(a.is_conjugated, as_strided("A", a)),
                      conjugated_if(b.is_conjugated, as_strided("B", b)), beta, result,
                      core::as_output(result)},
          .epilogue = options.epilogue,
          .lists = {list_of(a), list_of(b), list_of(c)}};
}

Call grouped_call(Scalar alpha, const Groups& groups, Scalar beta, const Options& options) {
  const auto [m, n, k] = groups.typical;
  if (groups.count < 0)
    core::throw_invalid_argument("there are ", groups.count, " groups; a count cannot be negative");
  if (std::min({m, n, k}) < 1)
    core::throw_invalid_argument("the typical group is ", m, "x", n, "x", k,
                                 ", but each side must be positive");
  for (const auto& [rows, cols] : {std::pair{m, k}, {n, k}, {m, n}})
    core::validate_matrix("a batch of typical groups",
                          {nullptr, groups.input, rows, cols, 0, 0, groups.count});
  core::validate_group_format("A", groups.a_scales.format, groups.input);
  core::validate_group_format("B", groups.b_scales.format, groups.input);
  const Operand a = core::with_group_scales(core::aligned_layout(groups.input, m, k, groups.count),
                                            groups.a_scales.format, false, {});
  const Operand b =
      core::with_group_scales(transposed(core::aligned_layout(groups.input, n, k, groups.count)),
                              groups.b_scales.format, true, {});
  const Matrix c = core::aligned_layout(groups.output, m, n, groups.count);
  return {.problem = {alpha, conjugated_if(groups.conjugates_a, a),
                      conjugated_if(groups.conjugates_b, b), beta, c, c},
          .epilogue = options.epilogue,
          .groups = groups.list,
          .group_scales = {groups.a_scales.list, groups.b_scales.list}};
}

/// A plan without factors is for a beta of zero. But a beta in memory multiplies the call's, which
/// must then be one.
Scalar assumed_beta(const Options& options) { return options.epilogue.beta ? 1 : 0; }

ConstMatrix assumed_c(const ConstMatrix& d) {
  return {nullptr, is_complex(d.element) ? d.element : Element::f32, d.rows, d.cols};
}

}  // namespace

void gemm(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
          const ConstMatrix& c, const Matrix& d, const Options& options) {
  const core::DefaultFloatEnvironment environment;
  if (is_fp8(d.element)) return gemm(queue, alpha, a, b, beta, c, MutableOperand(d), options);
  core::run_call(queue, {{alpha, a, b, beta, c, d}, options.epilogue}, options);
}

void gemm(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
          const ConstMatrix& c, const MutableOperand& d, const Options& options,
          const QuantizeOptions& quantizing) {
  const core::DefaultFloatEnvironment environment;
  core::run_call(queue, quantized_call({alpha, a, b, beta, c, d.values}, {d, quantizing}, options),
                 options);
}

void gemm(const Queue& queue, Scalar alpha, const ConstBatch& a, const ConstBatch& b, Scalar beta,
          const Batch& c, const Options& options) {
  const core::DefaultFloatEnvironment environment;
  core::run_call(queue, batch_call(alpha, a, b, beta, c, options), options);
}

void gemm(const Queue& queue, Scalar alpha, const Groups& groups, Scalar beta,
          const Options& options) {
  const core::DefaultFloatEnvironment environment;
  core::run_call(queue, grouped_call(alpha, groups, beta, options), options);
}

Plan plan(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
          const ConstMatrix& c, const Matrix& d, const Options& options) {
  const core::DefaultFloatEnvironment environment;
  if (is_fp8(d.element)) return plan(queue, alpha, a, b, beta, c, MutableOperand(d), options);
  return core::plan_of_call(queue, {{alpha, a, b, beta, c, d}, options.epilogue}, options);
}

Plan plan(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
          const ConstMatrix& c, const MutableOperand& d, const Options& options) {
  const core::DefaultFloatEnvironment environment;
  return core::plan_of_call(
      queue, quantized_call({alpha, a, b, beta, c, d.values}, {d, {}}, options), options);
}

Plan plan(const Queue& queue, Scalar alpha, const ConstBatch& a, const ConstBatch& b, Scalar beta,
          const ConstBatch& c, const Options& options) {
  const core::DefaultFloatEnvironment environment;
  return core::plan_of_call(queue, batch_call(alpha, a, b, beta, c, options), options);
}

Plan plan(const Queue& queue, Scalar alpha, const Groups& groups, Scalar beta,
          const Options& options) {
  const core::DefaultFloatEnvironment environment;
  return core::plan_of_call(queue, grouped_call(alpha, groups, beta, options), options);
}

Plan plan(const Queue& queue, const Operand& a, const Operand& b, const ConstMatrix& d,
          const Options& options) {
  return plan(queue, 1, a, b, assumed_beta(options), assumed_c(d), core::as_output(d), options);
}

Plan plan(const Queue& queue, const Operand& a, const Operand& b, const MutableOperand& d,
          const Options& options) {
  return plan(queue, 1, a, b, assumed_beta(options), assumed_c(d.values), d, options);
}

Plan plan(const Queue& queue, const ConstBatch& a, const ConstBatch& b, const ConstBatch& c,
          const Options& options) {
  return plan(queue, 1, a, b, assumed_beta(options), c, options);
}

Plan plan(const Queue& queue, const Groups& groups, const Options& options) {
  return plan(queue, 1, groups, assumed_beta(options), options);
}

void wait(const Queue& queue) {
  const core::DefaultFloatEnvironment environment;
  const core::Placement placement(queue, {});
  if (placement.gpu() != nullptr) placement.gpu()->wait(placement.queue());
}

}  // namespace polygemm
