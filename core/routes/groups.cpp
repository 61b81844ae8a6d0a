// Products of different sizes. A GPU takes them all in one launch, and the host one by one.
#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/float_environment.hpp"
#include "core/base/overlap.hpp"
#include "core/operands/validation.hpp"
#include "core/routes/listed.hpp"
#include "polygemm/raw.hpp"

namespace polygemm {
namespace core {
namespace {

/// A batch of typical groups, with no pointers.
Problem outline_of(Scalar alpha, const Groups& groups, Scalar beta, const Options& options) {
  const auto [m, n, k] = groups.typical;
  if (groups.count < 0)
    throw_invalid_argument("there are ", groups.count, " groups; a count cannot be negative");
  if (std::min({m, n, k}) < 1) {
    throw_invalid_argument("the typical group is ", m, "x", n, "x", k,
                           ", but each side must be positive");
  }
  for (const auto& [rows, cols] : {std::pair{m, k}, {n, k}, {m, n}})
    validate_matrix("a batch of typical groups",
                    {nullptr, groups.input, rows, cols, 0, 0, groups.count});
  const Matrix c = aligned_layout(groups.output, m, n, groups.count);
  const Problem outline{alpha,
                        aligned_layout(groups.input, m, k, groups.count),
                        transposed(aligned_layout(groups.input, n, k, groups.count)),
                        beta,
                        c,
                        c};
  validate_description(outline, options);
  return outline;
}

Request request_for_all(const Request& outline) {
  if (outline.accuracy.level == Accuracy::Level::tolerance) {
    throw_unsupported(
        "a tolerance needs the K of each group, which only the GPU knows; name a level");
  }
  return listed_request(outline);
}

Problem problem_at(std::int64_t index, Scalar alpha, const Groups& groups, Scalar beta) {
  Group<void> group;
  std::memcpy(&group, static_cast<const Group<void>*>(groups.list) + index, sizeof group);
  const auto& [m, n, k, a, b, c, scale] = group;
  const Matrix result{c.data, groups.output, m, n, c.row_stride, c.col_stride};
  return {{alpha.real * scale, alpha.imag * scale},
          ConstMatrix{a.data, groups.input, m, k, a.row_stride, a.col_stride},
          ConstMatrix{b.data, groups.input, k, n, b.row_stride, b.col_stride},
          beta,
          result,
          result};
}

void run_one_by_one(const Placement& placement, Scalar alpha, const Groups& groups, Scalar beta,
                    const Options& options) {
  // Any refusal comes before any work.
  for (std::int64_t index = 0; index < groups.count; ++index) {
    at_index("group", index, [&] {
      const Problem problem = problem_at(index, alpha, groups, beta);
      validate_description(problem, options);
      if (is_empty(problem.d)) return;
      validate_memory(problem, options.workspace);
      placement.require_reachable(problem, options.workspace);
      cached_route(placement, placed_request(placement, problem, options));
    });
  }
  for (std::int64_t index = 0; index < groups.count; ++index)
    run_product(placement.queue(), problem_at(index, alpha, groups, beta), options);
}

}  // namespace
}  // namespace core

void gemm(const Queue& queue, Scalar alpha, const Groups& groups, Scalar beta,
          const Options& options) {
  const core::DefaultFloatEnvironment environment;
  const core::Problem outline = core::outline_of(alpha, groups, beta, options);
  if (groups.count == 0) return;
  const core::Placement placement(queue, options);
  core::require_not_staged({placement, options});
  core::require_list(placement, "the list of groups", groups.list);
  if (core::is_on_the_host(placement.target()))
    return core::run_one_by_one(placement, alpha, groups, beta, options);
  core::run_listed(placement, outline,
                   core::request_for_all(core::placed_request(placement, outline, options)),
                   {.groups = groups.list});
}

Plan plan(const Queue& queue, const Groups& groups, const Options& options) {
  const core::DefaultFloatEnvironment environment;
  core::Problem outline = core::outline_of(1, groups, 0, options);
  const core::Planning planning(queue, options);
  core::require_not_staged(planning);
  if (!core::is_on_the_host(planning.target()))
    return planning.plan(core::request_for_all(planning.request(outline)));
  outline.a.values.batch = outline.b.values.batch = outline.d.batch = 1;
  Plan each = planning.plan(planning.request(outline));
  each.steps.insert(each.steps.begin(), "groups: take each as a product of its own");
  each.predicted_seconds *= static_cast<double>(groups.count);
  return each;
}

}  // namespace polygemm
