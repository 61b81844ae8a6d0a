#include "core/routes/routines/routine_route.hpp"

#include <algorithm>

#include "core/base/text.hpp"
#include "core/operands/routine_call.hpp"
#include "core/routes/routines/algorithms.hpp"
#include "core/routes/tree.hpp"
#include "core/select/cost_model.hpp"

namespace polygemm::core {
namespace {

/// A factorisation is often as large as memory allows, so it takes least.
std::size_t usual_room_bytes(const RoutineCall& form) {
  constexpr double least_bytes = 1 << 20;
  constexpr double just_under = 0.98;
  const double a_bytes = bytes_of(form.a);
  if (form.routine == Routine::posv_mixed || form.routine == Routine::gesv_mixed)
    return static_cast<std::size_t>(just_under * a_bytes);
  if (factorises(form.routine)) return static_cast<std::size_t>(just_under * a_bytes / 2);
  // As for a product, in which A may be both operands.
  const double second_bytes =
      form.routine == Routine::syrk || form.routine == Routine::herk ? a_bytes : bytes_of(form.b);
  return static_cast<std::size_t>(
      std::max(2 * (a_bytes + second_bytes + bytes_of(form.c)), least_bytes));
}

}  // namespace

RoutineRoute::RoutineRoute(const Site& site, const RoutineCall& form, const Options& options,
                           int shortages)
    : form_(form), accuracy_(accuracy_of({}, options, site.target)) {
  const std::size_t limit = options.workspace.bytes;
  const std::size_t room = limit == Workspace{}.bytes ? usual_room_bytes(form) : limit;
  const auto plan_within = [&](std::size_t bytes) {
    script_ = plan_script(site, options, bytes, [&](Work& work) { run_algorithm(work, form); });
  };
  plan_within(room >> 2 * shortages);
  if (workspace_bytes() > limit) plan_within(0);
  if (workspace_bytes() > limit) {
    throw_unsupported(to_string(form.routine), " needs ", workspace_bytes(),
                      " bytes of workspace and the limit is ", limit, "; allow more");
  }
}

Outcome RoutineRoute::run(const Execution& execution, const RoutineCall& call) const {
  Outcome outcome;
  run_script(script_, execution, [&](Work& work) { outcome = run_algorithm(work, call); });
  return outcome;
}

Plan RoutineRoute::describe(const Site& site) const {
  const Script::Totals& totals = script_.totals;
  Plan plan;
  if (totals.largest) {
    plan = describe_tree(site, *totals.largest);
  } else {
    plan.backend = site.target.running_backend();
    plan.target = site.target.name;
    plan.kernel = plan.instruction = plan.evidence = "none";
    plan.a_format = plan.b_format = Format{form_.a.element};
    plan.accuracy = accuracy_;
  }
  const PlanStep step{
      PlanStep::Kind::routine,
      text(to_string(form_.routine), ": ", totals.products, " products and ", totals.steps,
           " other steps", totals.largest ? "; the largest product follows" : ""),
      0,
      {},
      totals.products};
  plan.step_data.insert(plan.step_data.begin(), step);
  plan.steps.insert(plan.steps.begin(), step.description);
  plan.error_bound = totals.bound;
  plan.workspace_bytes = workspace_bytes();
  plan.predicted_seconds = totals.seconds;
  return plan;
}

}  // namespace polygemm::core
