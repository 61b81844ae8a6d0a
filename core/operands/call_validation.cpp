#include "core/operands/call_validation.hpp"

#include <algorithm>
#include <span>
#include <tuple>

#include "core/base/overlap.hpp"

namespace polygemm::core {
namespace {

/// Without a `size`, any length is allowed, as a grouped GEMM's bias needs.
void validate_vector(const Named& named, std::optional<std::int64_t> size, const ConstMatrix& d) {
  const ConstMatrix& column = named.operand.values;
  validate_matrix(named.role, column);
  if (column.batch != 1 && column.batch != d.batch) {
    throw_invalid_argument(named.role, " is a batch of ", column.batch, ", but the call has ",
                           d.batch, " products; give one for each, or one for all");
  }
  if (column.rows != size.value_or(column.rows)) {
    throw_invalid_argument(named.role, " has ", column.rows, " numbers in a batch of ",
                           column.batch, ", but D is ", shape_of(d), ", so it needs ",
                           size.value_or(column.rows), ", for each matrix or for all");
  }
  const Element element = is_complex(d.element) ? component_of(column.element) : column.element;
  if (std::ranges::count(std::array{Element::f64, Element::f32, Element::f16, Element::bf16},
                         element) == 0) {
    throw_unsupported(named.role, " is ", name(column.element),
                      "; it must be f64, f32, f16 or bf16, or complex if D is");
  }
}

void validate_epilogue(const Call& call) {
  const EpilogueOptions& epilogue = call.epilogue;
  const Matrix& d = call.problem.d;
  const auto [alpha, beta, row_bias, col_bias, amax] = named_parts_of(epilogue);
  const auto unless_grouped = [&](std::int64_t size) {
    return call.groups ? std::nullopt : std::optional(size);
  };
  if (epilogue.alpha) validate_vector(alpha, 1, d);
  if (epilogue.beta) validate_vector(beta, 1, d);
  if (epilogue.row_bias) validate_vector(row_bias, unless_grouped(d.rows), d);
  if (epilogue.col_bias) validate_vector(col_bias, unless_grouped(d.cols), d);
  if (epilogue.beta && call.problem.beta == 0)
    throw_invalid_argument(
        "the beta in memory multiplies the call's, which is zero; pass a beta of one");
  validate_matrix("D", d);
  if (d.element == Element::i32)
    throw_unsupported(
        "D is i32, which takes no epilogue and no quantising; use a floating-point output");
  if (epilogue.activation > Activation::silu)
    throw_invalid_argument("there is no activation ", static_cast<int>(epilogue.activation));
  if (is_complex(d.element) &&
      (epilogue.activation != Activation::none || epilogue.amax != nullptr))
    throw_unsupported("D is ", name(d.element),
                      ", and complex numbers take no activation and have no amax");
  validate_matrix(amax.role, amax.operand.values);
}

void validate_quantized_output(const MutableOperand& d) {
  if (is_complex(d.values.element))
    throw_unsupported("D is ", name(d.values.element),
                      ", which cannot be quantised; pass it as a matrix");
  require_dense("D", d.format);
  validate_operand("D", d, d.k_axis == KAxis::by_role ? KAxis::along_rows : d.k_axis);
}

void validate_lists(const Call& call) {
  const Problem& problem = call.problem;
  for (const auto& [role, matrices, list] : {std::tuple{"A", problem.a.values, call.lists[0]},
                                             {"B", problem.b.values, call.lists[1]},
                                             {"C", problem.d, call.lists[2]}}) {
    if (list && matrices.batch != problem.d.batch) {
      throw_invalid_argument(role, " lists ", matrices.batch, " matrices and C has ",
                             problem.d.batch,
                             "; pass one that serves them all as an ordinary matrix");
    }
    if (matrices.batch > 1 && matrices.batch_stride * size_bits(matrices.element) % 8 != 0)
      throw_unsupported("the matrices of ", role, " must each start on a byte beside a list");
  }
}

}  // namespace

void validate_group_format(const char* role, const Format& format, Element input) {
  validate_format(role, format);
  require_dense(role, format);
  if (!format.scaled()) return;
  if (format.element != input) {
    throw_invalid_argument("the scales of ", role, " are for ", to_string(format),
                           ", but the groups hold ", name(input));
  }
  if (format.scale != ScaleEncoding::f32)
    throw_unsupported(role, " is ", to_string(format), ", but groups take only FP32 scales");
}

void validate_call(const Call& call, const Options& options) {
  Problem problem = call.problem;
  if (call.has_post_ops()) validate_epilogue(call);
  if (call.quantized != nullptr) {
    validate_quantized_output(call.quantized->d);
    problem.d = accumulators_of(problem, options);
  }
  validate_description(problem, options);
  if (call.has_lists()) validate_lists(call);
}

void validate_call_memory(const Call& call, const Workspace& workspace) {
  const Problem problem = strided_part_of(call);
  const bool is_read = !is_empty(call.problem.d);
  if (is_read) validate_memory(problem, workspace);
  if (!call.has_post_ops()) return;
  const Named d{"D", call.quantized != nullptr ? call.quantized->d : MutableOperand(problem.d)};
  const Named a{"A", is_read && problem.alpha != 0 ? problem.a : Operand{}};
  const Named b{"B", is_read && problem.alpha != 0 ? problem.b : Operand{}};
  const Named c{"C", is_read && problem.beta != 0 ? problem.c : ConstMatrix{}};
  const Named lent{"the workspace", checked_workspace(workspace)};
  const std::array parts = named_parts_of(call.epilogue);
  const Named& amax = parts.back();
  require_apart(amax, {a, b, c, d, lent});
  if (call.quantized != nullptr) require_apart(d, {a, b, c, lent});
  for (const Named& vector : std::span(parts).first(parts.size() - 1)) {
    require_present({vector});
    for (const Named* written : {&d, &amax, &lent}) require_apart(*written, {vector});
  }
}

Problem strided_part_of(const Call& call) {
  Problem problem = call.problem;
  if (call.groups || call.lists[0]) problem.a = {};
  if (call.groups || call.lists[1]) problem.b = {};
  if (call.groups || call.lists[2]) problem.c = problem.d = {};
  return problem;
}

std::array<Named, 5> named_parts_of(const EpilogueOptions& epilogue) {
  return {{{"the alpha in memory", column_of(epilogue.alpha)},
           {"the beta in memory", column_of(epilogue.beta)},
           {"the row bias", column_of(epilogue.row_bias)},
           {"the column bias", column_of(epilogue.col_bias)},
           {"the amax", row_major(epilogue.amax, epilogue.amax != nullptr ? 1 : 0, 1)}}};
}

}  // namespace polygemm::core
