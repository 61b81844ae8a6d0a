#include "core/routes/list_kernel.hpp"

#include <utility>

#include "core/base/text.hpp"
#include "core/routes/direct/operands.hpp"
#include "core/runtime/counters.hpp"
#include "core/select/error_bound.hpp"
#include "core/steps/portable/source.hpp"

namespace polygemm::core {
namespace {

/// A kernel needs its scratch even to scale C, for which a `Product` would launch none.
Summary summary_of_list_kernel(const Product& product, const Call& form) {
  Summary summary = product.summary();
  summary.workspace_bytes = product.candidate().workspace_bytes;
  return summary_with_group_post_ops(summary, form);
}

class ListKernel final : public Route {
 public:
  ListKernel(ProductPtr product, const Call& form)
      : Route(summary_of_list_kernel(*product, form)),
        product_(std::move(product)),
        has_post_ops_(form.has_post_ops()) {}

  void run(const Execution& execution, const Call& call) const override {
    start_amax(execution, call);
    if (call.problem.d.batch == 0) return;
    const Candidate& candidate = product_->candidate();
    const bool multiplies = call.problem.alpha != 0;
    const auto list_if = [](bool is_used, const PointerList& list, const ConstMatrix& matrices) {
      return is_used && count_of(matrices) > 0 ? list.value_or(nullptr) : nullptr;
    };
    MultiplyStep step = unpacked_step(call.problem, candidate.swapped);
    step.fit = candidate.fit;
    step.lists = {call.groups.value_or(nullptr),
                  list_if(multiplies, call.lists[0], call.problem.a.values),
                  list_if(multiplies, call.lists[1], call.problem.b.values),
                  const_cast<void* const*>(call.lists[2].value_or(nullptr))};
    const std::array scales = listed_scales_of(call);
    step.a_listed_scales = scales.at(candidate.swapped ? 1 : 0);
    step.b_listed_scales = scales.at(candidate.swapped ? 0 : 1);
    step.scratch = placed(candidate.scratch, execution.workspace).data;
    if (candidate.swapped) std::swap(step.lists.a, step.lists.b);
    // The kernel adds a matrix's batch stride to the address from its list.
    const auto unstride = [](auto& matrix) {
      if (matrix.data == nullptr) matrix.batch_stride = 0;
    };
    unstride(step.a);
    unstride(step.b);
    unstride(step.epilogue.d);
    step.post_ops = fused_post_ops_of(call.epilogue, call.problem.d.element);
    const Placement& placement = execution.placement;
    placement.backend().bind(*candidate.kernel, step, placement.queue())(step);
    // Only the GPU knows the extents of groups, so each counts as the typical one.
    if (multiplies) count_not_planned(call.problem.d);
  }

  void describe(const Site& site, Plan& plan) const override {
    product_->describe(site, plan);
    if (has_post_ops_)
      add_step(plan, {PlanStep::Kind::post_ops, "epilogue: fused into the multiply", 'D', {}, 0});
  }

 private:
  ProductPtr product_;
  bool has_post_ops_;
};

}  // namespace

Summary summary_with_group_post_ops(Summary summary, const Call& form) {
  if (!form.has_post_ops()) return summary;
  const Element output = form.problem.d.element;
  summary.bound = bound_after_epilogue(
      summary.bound, form.epilogue.activation,
      component_of(output) == Element::f64 ? Element::f64 : Element::f32, component_of(output));
  return summary;
}

std::array<ListedScales, 2> listed_scales_of(const Call& call) {
  const auto of_side = [&](const Format& format, bool is_b) {
    return call.groups && format.scaled()
               ? ListedScales{call.group_scales.at(is_b ? 1 : 0), format.block, is_b}
               : ListedScales{};
  };
  return {of_side(call.problem.a.format, false), of_side(call.problem.b.format, true)};
}

void require_not_offloaded(const Site& site) {
  if (!site.is_offloaded) return;
  throw_unsupported(
      "lists of matrices are not staged through a GPU; keep them in its memory and use its queue, "
      "or leave the backend out");
}

Request list_request(const Site& site, const Problem& problem, const Options& options) {
  Request request = request_at(site, problem, options);
  request.has_lists = true;
  // Scaling C takes the same kernel here, so it is held to the limit too.
  request.workspace_limit_bytes = site.scarcity == Scarcity::none ? options.workspace.bytes : 0;
  return request;
}

RoutePtr list_kernel(ProductPtr product, const Call& form) {
  return std::make_shared<ListKernel>(std::move(product), form);
}

}  // namespace polygemm::core
