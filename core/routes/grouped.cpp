#include "core/routes/grouped.hpp"

#include <cstring>
#include <utility>
#include <vector>

#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/operands/call_validation.hpp"
#include "core/routes/exact_groups.hpp"
#include "core/routes/list_kernel.hpp"
#include "core/routes/pointer_batch.hpp"
#include "core/routes/post_ops.hpp"
#include "core/routes/short_memory.hpp"

namespace polygemm::core {
namespace {

/// The call of one group, from a list that the host can read.
Call call_of_group(const Call& all, std::int64_t index) {
  Group<void> group;
  std::memcpy(&group, static_cast<const Group<void>*>(all.groups.value_or(nullptr)) + index,
              sizeof group);
  const auto& [m, n, k, a, b, c, scale] = group;
  const Problem& typical = all.problem;
  const Element input = typical.a.values.element;
  const Matrix result{c.data, typical.d.element, m, n, c.row_stride, c.col_stride};
  const auto scaled = [&](const ConstMatrix& values, bool is_b) {
    const Format& format = (is_b ? typical.b : typical.a).format;
    if (!format.scaled() || group.k == 0) return Operand(values);
    return with_group_scales(values, format, is_b, all.group_scales.at(is_b ? 1 : 0)[index]);
  };
  Call call{.problem = {{typical.alpha.real * scale, typical.alpha.imag * scale},
                        scaled({a.data, input, m, k, a.row_stride, a.col_stride}, false),
                        scaled({b.data, input, k, n, b.row_stride, b.col_stride}, true),
                        typical.beta,
                        result,
                        result},
            .epilogue = epilogue_of_part(all.epilogue, index, 1),
            .continues_amax = true};
  call.problem.a.is_conjugated = typical.a.is_conjugated;
  call.problem.b.is_conjugated = typical.b.is_conjugated;
  // A bias is as long as the largest group needs. One that is too short fails validation.
  if (auto& bias = call.epilogue.row_bias) bias->size = std::min(bias->size, m);
  if (auto& bias = call.epilogue.col_bias) bias->size = std::min(bias->size, n);
  return call;
}

/// A call's form does not include the sizes of its groups, so this node plans each group as it
/// runs. Its summary and its description are those of a typical group.
class EachGroup final : public Route {
 public:
  EachGroup(RoutePtr typical, std::int64_t count, Options options)
      : Route(summary_of_all(typical->summary(), count)),
        typical_(std::move(typical)),
        options_(std::move(options)) {}

  void run(const Execution& execution, const Call& call) const override {
    const std::vector<RoutePtr> routes = checked_routes(execution, call);
    start_amax(execution, call);
    for (std::int64_t index = 0; index < std::ssize(routes); ++index) {
      if (!routes[index]) continue;
      const Call group = call_of_group(call, index);
      if (execution.lent.data != nullptr) {
        routes[index]->run(execution.after(0), group);
      } else {
        run_from_pool(*routes[index], execution.after(0), group, plan_post_ops, options_);
      }
    }
  }

  void describe(const Site& site, Plan& plan) const override {
    add_step(plan, {PlanStep::Kind::each_group, "groups: take each as a product of its own"});
    typical_->describe(site, plan);
  }

 private:
  static Summary summary_of_all(Summary typical, std::int64_t count) {
    typical.seconds *= static_cast<double>(count);
    typical.late_bytes = std::exchange(typical.workspace_bytes, 0);
    return typical;
  }

  /// Every group is checked and planned before any is computed. An empty one has no route.
  [[nodiscard]] std::vector<RoutePtr> checked_routes(const Execution& execution,
                                                     const Call& call) const {
    std::vector<RoutePtr> routes(call.problem.d.batch);
    // Many groups usually share a few forms. The list is capped, because searching a long one would
    // cost more than planning.
    constexpr std::size_t most_forms = 64;
    std::vector<std::pair<Call, RoutePtr>> known;
    for (std::int64_t index = 0; index < std::ssize(routes); ++index) {
      at_index("group", index, [&] {
        const Call group = call_of_group(call, index);
        validate_call(group, options_);
        if (is_empty(group.problem.d)) return;
        validate_call_memory(group, execution.lent);
        execution.placement.require_reachable(group.problem, {});
        const Call form = form_of(group);
        const auto same = std::ranges::find(known, form, &std::pair<Call, RoutePtr>::first);
        if (same != known.end()) return void(routes[index] = same->second);
        routes[index] = plan_post_ops(execution.site, form, options_);
        if (known.size() < most_forms) known.emplace_back(form, routes[index]);
      });
    }
    return routes;
  }

  RoutePtr typical_;
  Options options_;
};

POLYGEMM_OWN_FRAME RoutePtr grouped_route(const Site& site, const Call& form,
                                          const Options& options) {
  require_not_offloaded(site);
  if (site.is_the_host()) {
    Call each{form.problem, epilogue_of_part(form.epilogue, 0, 1)};
    Problem& problem = each.problem;
    problem.a.values.batch = problem.b.values.batch = problem.c.batch = problem.d.batch = 1;
    // The actual groups may be smaller than the typical one, so only they are held to the workspace
    // limit.
    RoutePtr typical = unless_refused([&] { return plan_post_ops(site, each, options); });
    if (!typical) {
      Options unlimited = options;
      unlimited.workspace = {};
      typical = plan_post_ops(site, each, unlimited);
    }
    return std::make_shared<EachGroup>(std::move(typical), form.problem.d.batch, options);
  }
  const Request request = list_request(site, form.problem, options);
  if (request.accuracy.level == Accuracy::Level::tolerance)
    throw_unsupported(
        "a tolerance needs the K of each group, which only the GPU knows; name a level");
  if (!may_take_exact_groups(request))
    return list_kernel(product_for(site, request, form.problem), form);
  ProductPtr product = product_if_any(site, request, form.problem);
  return product ? list_kernel(std::move(product), form) : exact_groups(request, form);
}

}  // namespace

RoutePtr plan_grouped(const Site& site, const Call& form, const Options& options) {
  if (!form.groups) return plan_pointer_batch(site, form, options);
  return grouped_route(site, form, options);
}

}  // namespace polygemm::core
