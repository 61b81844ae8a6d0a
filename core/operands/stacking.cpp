#include "core/operands/stacking.hpp"

#include <algorithm>
#include <utility>

#include "core/base/overlap.hpp"

namespace polygemm::core {
namespace {

template <class Void>
bool continues_rows(const BasicMatrix<Void>& matrix, std::int64_t batch) {
  return matrix.batch == batch &&
         (matrix.rows == 1 || matrix.batch_stride == matrix.rows * matrix.row_stride);
}

template <class Void>
void stack_rows(BasicMatrix<Void>& matrix) {
  if (matrix.rows == 1) matrix.row_stride = matrix.batch_stride;
  matrix.rows *= std::exchange(matrix.batch, 1);
  matrix.batch_stride = 0;
}

bool is_shared(const ConstMatrix& matrix) { return matrix.batch <= 1 || matrix.batch_stride == 0; }

/// Whether each row's numbers depend on that row alone.
bool is_by_rows(const Format& format) {
  return !format.sparse() && !format.tensor_scale && (!format.scaled() || format.block.rows == 1);
}

Problem transposed_problem(const Problem& problem) {
  return {problem.alpha, transposed(problem.b), transposed(problem.a),
          problem.beta,  transposed(problem.c), transposed(problem.d)};
}

bool can_stack_rows(const Problem& problem) {
  const auto& [alpha, a, b, beta, c, d, fused, needs_only_lower, half] = problem;
  // Rows of elements narrower than a byte might not start on one.
  return d.batch > 1 && !is_empty(d) && size_bytes(a.values.element) > 0 && is_by_rows(a.format) &&
         !b.format.sparse() && is_shared(b.values) && is_shared(b.scales) &&
         is_shared(b.tensor_scale) && !is_shared(a.values) && continues_rows(a.values, d.batch) &&
         (!a.format.scaled() || continues_rows(a.scales, d.batch)) && continues_rows(d, d.batch) &&
         (beta == 0 || continues_rows(c, d.batch));
}

Problem with_rows_stacked(Problem problem) {
  stack_rows(problem.a.values);
  if (problem.a.format.scaled()) stack_rows(problem.a.scales);
  for (ConstMatrix* shared : {&problem.b.values, &problem.b.scales, &problem.b.tensor_scale})
    shared->batch = std::min<std::int64_t>(shared->batch, 1);
  stack_rows(problem.d);
  if (problem.beta == 0) problem.c = {};
  if (problem.beta != 0) stack_rows(problem.c);
  return problem;
}

}  // namespace

bool can_stack_batch(const Problem& problem, const Options& options) {
  if (has_sparsity(problem, options)) return false;
  if (can_stack_rows(problem)) return is_by_rows(a_format_of(problem, options));
  return can_stack_rows(transposed_problem(problem)) && is_by_rows(b_format_of(problem, options));
}

Problem with_batch_stacked(const Problem& problem) {
  if (can_stack_rows(problem)) return with_rows_stacked(problem);
  return transposed_problem(with_rows_stacked(transposed_problem(problem)));
}

}  // namespace polygemm::core
