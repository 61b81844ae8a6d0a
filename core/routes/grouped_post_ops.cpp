#include "core/routes/grouped_post_ops.hpp"

#include <algorithm>
#include <utility>

#include "core/base/precision.hpp"
#include "core/base/text.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/workspace_layout.hpp"
#include "core/steps/grouped_steps.hpp"

namespace polygemm::core {
namespace {

/// How the passes around the kernel are sized, and the workspace that they need.
struct GroupPasses {
  /// Alpha or beta lies in memory. The kernel then gets a copy of the list with alpha applied.
  bool has_factors;
  std::int64_t items_each;  ///< The items of a sweep that share the elements of one group.
  std::size_t list_bytes;
  /// Room for each item's largest magnitude, if the call has an amax.
  std::size_t largest_bytes;
};

class GroupedPostOps final : public Route {
 public:
  GroupedPostOps(const Summary& summary, const GroupPasses& passes, RoutePtr kernel)
      : Route(summary), passes_(passes), kernel_(std::move(kernel)) {}

  void run(const Execution& execution, const Call& call) const override {
    const EpilogueOptions& epilogue = call.epilogue;
    const GroupsOfC groups{call.groups.value_or(nullptr), call.problem.d.batch,
                           call.problem.d.element, passes_.items_each};
    const auto column = [](const std::optional<ConstVector>& vector) {
      return without_unused_strides(column_of(vector));
    };
    start_amax(execution, call);
    if (groups.count == 0) return;
    Call product{.problem = call.problem, .groups = call.groups};
    if (passes_.has_factors) {
      execution.run(GroupFactorsStep{groups, column(epilogue.alpha), column(epilogue.beta),
                                     call.problem.beta.real, execution.workspace});
      product.groups = execution.workspace;
      if (epilogue.beta) product.problem.beta = 1;
    }
    kernel_->run(execution.after(0), product);

    auto* const largest = epilogue.amax == nullptr
                              ? nullptr
                              : reinterpret_cast<float*>(execution.workspace + passes_.list_bytes);
    execution.run(GroupPostOpsStep{groups, column(epilogue.row_bias), column(epilogue.col_bias),
                                   epilogue.activation, largest});
    if (largest == nullptr) return;
    execution.run(ScaleStep{source_of(row_major(largest, groups.count, groups.items_each)),
                            Element::f32, row_major(epilogue.amax, 1, 1),
                            ScaleStep::Goal::largest});
  }

  void describe(const Site& site, Plan& plan) const override {
    if (passes_.has_factors)
      add_step(plan, {PlanStep::Kind::post_ops,
                      "epilogue: one pass over each C, for the factors in memory", 'D'});
    kernel_->describe(site, plan);
    add_step(plan, {PlanStep::Kind::post_ops,
                    "epilogue: one pass over each group's product, in its C", 'D'});
  }

 private:
  GroupPasses passes_;
  RoutePtr kernel_;
};

}  // namespace

RoutePtr with_grouped_post_ops(RoutePtr kernel, const Site& site, const Call& form,
                               const Options& options) {
  const EpilogueOptions& epilogue = form.epilogue;
  const Matrix& d = form.problem.d;
  // The product is stored in C on the way, where it could overflow although the result would not.
  if (d.element == Element::f16 &&
      (epilogue.row_bias || epilogue.col_bias || epilogue.beta || epilogue.amax != nullptr)) {
    throw_unsupported(
        "groups on a GPU take a bias, an amax or a beta in memory only if C has the range of "
        "their sums, and f16 has not; make C bf16 or f32");
  }
  constexpr std::int64_t elements_per_item = 8;
  constexpr std::int64_t most_items_each = 1 << 14;
  const std::int64_t items_each =
      std::clamp<std::int64_t>(d.rows * d.cols / elements_per_item, 1, most_items_each);
  const bool has_factors = epilogue.alpha || epilogue.beta;
  const auto count = static_cast<std::size_t>(d.batch);
  const GroupPasses passes{
      has_factors, items_each, has_factors ? aligned_bytes(count * sizeof(Group<void>)) : 0,
      epilogue.amax != nullptr ? aligned_bytes(count * items_each * sizeof(float)) : 0};
  Summary summary = kernel->summary();
  summary.workspace_bytes = passes.list_bytes + passes.largest_bytes;
  with_less_workspace(options, summary.workspace_bytes, "the epilogues of the groups");
  summary.seconds += (has_factors ? 2 : 1) * pass_seconds(site.target.rates, 2 * bytes_of(d));
  // The product is rounded to C's element before the pass, and so is beta * C before the kernel.
  const std::int64_t roundings = epilogue.beta ? 2 : 1;
  summary.bound.relative =
      compound(summary.bound.relative, repeated(unit_roundoff(d.element), roundings));
  summary.bound.output_underflow += least_positive(d.element);
  summary.bound =
      bound_after_epilogue(summary.bound, epilogue.activation,
                           d.element == Element::f64 ? d.element : Element::f32, d.element);
  return std::make_shared<GroupedPostOps>(summary, passes, std::move(kernel));
}

}  // namespace polygemm::core
