#include "core/routes/tree.hpp"

#include "core/routes/grouped.hpp"
#include "core/routes/tuned.hpp"

namespace polygemm::core {

RoutePtr plan_call(const Site& site, const Call& form, const Options& options) {
  // An offload multiplies blocks, so it looks up the tuning for those and not for the whole call.
  return site.is_offloaded ? plan_grouped(site, form, options)
                           : plan_tuned(site, form, options, plan_grouped);
}

Plan describe_tree(const Site& site, const Route& root) {
  Plan plan;
  root.describe(site, plan);
  for (const PlanStep& step : plan.step_data) plan.steps.push_back(step.description);
  const Summary& summary = root.summary();
  plan.error_bound = summary.bound;
  // The limit of an offloaded call is on the GPU's memory, so its plan leaves out the host's.
  plan.workspace_bytes = summary.late_bytes + (site.is_offloaded ? 0 : summary.workspace_bytes);
  plan.predicted_seconds = summary.seconds;
  return plan;
}

}  // namespace polygemm::core
