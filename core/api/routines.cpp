// The entry points of the routines other than GEMM.
#include <algorithm>
#include <cstdio>
#include <list>
#include <memory>
#include <optional>

#include "core/api/dispatch.hpp"
#include "core/base/float_environment.hpp"
#include "core/base/lifetime.hpp"
#include "core/base/log.hpp"
#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/operands/validation.hpp"
#include "core/routes/offload/carried_routine.hpp"
#include "core/routes/routines/routine_route.hpp"
#include "core/select/workspace_layout.hpp"

namespace polygemm::core {
namespace {

/// All that a routine's route depends on, and the route.
struct CachedRoutine {
  RoutineCall form;
  Site site;
  Options options;
  std::shared_ptr<const RoutineRoute> route;
};

std::shared_ptr<const RoutineRoute> cached_routine(const Site& site, const RoutineCall& call,
                                                   Options options) {
  constexpr std::size_t most_routes = 64;
  const RoutineCall form = form_of(call);
  options.workspace.data = nullptr;
  auto& recent = per_thread<std::list<CachedRoutine>>();
  const auto entry = std::ranges::find_if(recent, [&](const CachedRoutine& known) {
    return known.form == form && known.site == site && known.options == options;
  });
  if (entry != recent.end()) {
    recent.splice(recent.begin(), recent, entry);
    return entry->route;
  }
  recent.push_front({form, site, options, std::make_shared<RoutineRoute>(site, form, options, 0)});
  // This function holds a reference to the call's placement, which the cache outlives.
  recent.front().site.failure_of = nullptr;
  if (recent.size() > most_routes) recent.pop_back();
  return recent.front().route;
}

/// The matrices must be within the placement's reach.
Outcome run_in_place(const Placement& placement, const RoutineCall& call, const Options& options) {
  constexpr int most_shortages = 8;
  const Site site = site_of(placement);
  auto route = cached_routine(site, call, options);
  std::optional<Allocation> pooled;
  for (int shortages = 1; options.workspace.data == nullptr && !pooled; ++shortages) {
    try {
      pooled.emplace(placement, route->workspace_bytes());
    } catch (const NoWorkspace&) {
      if (shortages > most_shortages) throw;
      route = std::make_shared<RoutineRoute>(site, form_of(call), options, shortages);
    }
  }
  if (logs()) {
    Plan plan = route->describe(site);
    plan.refused.clear();
    std::fputs(
        text("polygemm: ", to_string(call.routine), ", A ", shape_of(call.a), "\n", plan.explain())
            .c_str(),
        stderr);
  }
  auto* const workspace = static_cast<std::byte*>(pooled ? pooled->data() : options.workspace.data);
  return route->run({site, placement, nullptr, workspace, options.workspace}, call);
}

/// The limit of an offloaded call is on the GPU's memory, and so includes the copies.
Options options_beside(const RoutineCopies& copies, const Options& options) {
  if (options.workspace.data != nullptr)
    throw_unsupported(
        "a routine that is staged through a GPU takes a limit for its workspace, but no memory");
  return with_less_workspace(options, copies.bytes(), "the GPU's copy of the matrices");
}

/// Only the host can look at them before any work starts. A GPU passes over one that is no row.
void require_pivots_in_range(const RoutineCall& call) {
  if (call.routine != Routine::getrs || queue_for(call.pivots.data).platform != Platform::host)
    return;
  for (std::int64_t row = 0; row < call.a.rows; ++row) {
    const std::int64_t pivot = call.pivots.bytes_each == 4
                                   ? static_cast<const std::int32_t*>(call.pivots.data)[row]
                                   : static_cast<const std::int64_t*>(call.pivots.data)[row];
    if (pivot < 1 || pivot > call.a.rows) {
      throw_invalid_argument("the pivot at index ", row, " is ", pivot,
                             ", but pivots count the rows from 1 to ", call.a.rows,
                             ", as getrf leaves them");
    }
  }
}

/// The checks take as long as a small routine does, so they are not repeated for the very call that
/// this thread made last on a GPU's queue.
class LastCall {
 public:
  [[nodiscard]] bool is(const Queue& queue, const RoutineCall& call, const Options& options) const {
    return queue.platform != Platform::host && queue.platform == queue_.platform &&
           queue.stream == queue_.stream && queue.device == queue_.device && call == call_ &&
           options == options_;
  }
  [[nodiscard]] bool ran_in(const Placement& placement) const {
    return placement.context() == context_;
  }

  void become(const Queue& queue, const Placement& placement, const RoutineCall& call,
              const Options& options) {
    queue_ = Queue::host();
    options_ = options;
    call_ = call;
    context_ = placement.context();
    queue_ = queue;
  }

 private:
  Queue queue_ = Queue::host();
  Context context_;
  RoutineCall call_{};
  Options options_;
};

void require_reachable(const Placement& placement, const RoutineCall& call,
                       const Options& options) {
  for (const Use& use : uses_of(call)) {
    if ((use.is_read || use.is_written) && !is_empty(use.matrix))
      placement.require_reachable(use.role, use.matrix.data);
  }
  placement.require_reachable("the workspace", options.workspace.data);
}

}  // namespace
}  // namespace polygemm::core

namespace polygemm {

Outcome run_routine(const Queue& queue, const RoutineCall& call, const Options& options) {
  const core::DefaultFloatEnvironment environment;
  auto& last = core::per_thread<core::LastCall>();
  const bool is_known = last.is(queue, call, options);
  if (!is_known) {
    core::validate_routine(call, options);
    if (core::changes_nothing(call)) return {};
    core::validate_routine_memory(call, options.workspace);
  }
  const core::Placement placement(queue, options);
  if (!is_known || !last.ran_in(placement)) {
    core::require_reachable(placement, call, options);
    if (queue.platform != Platform::host) last.become(queue, placement, call, options);
  }
  if (queue.platform == Platform::host) core::require_pivots_in_range(call);
  if (placement.offload_gpu() != nullptr) {
    const Options own = core::options_beside(core::RoutineCopies(call, &placement), options);
    return core::carry_routine(placement, call,
                               [&](const core::Placement& gpu, const RoutineCall& on_device) {
                                 return core::run_in_place(gpu, on_device, own);
                               });
  }
  if (placement.gpu() != nullptr && core::factorises(call.routine) &&
      placement.gpu()->may_replay(placement.queue())) {
    core::throw_unsupported(to_string(call.routine),
                            " waits for its info, which a stream cannot do while it is captured; "
                            "call it outside the graph");
  }
  return core::run_in_place(placement, call, options);
}

Plan plan_routine(const Queue& queue, const RoutineCall& call, const Options& options) {
  const core::DefaultFloatEnvironment environment;
  core::validate_routine(call, options);
  std::optional<core::Placement> placement;
  if (options.target.empty()) placement.emplace(queue, options);
  core::Site site = placement ? core::site_of(*placement) : core::named_site(options);
  if (!std::exchange(site.is_offloaded, false))
    return core::cached_routine(site, call, options)->describe(site);
  const core::RoutineCopies copies(call, placement ? &*placement : nullptr);
  Plan plan =
      core::cached_routine(site, copies.on_device(nullptr), core::options_beside(copies, options))
          ->describe(site);
  const PlanStep step{PlanStep::Kind::offload,
                      "stage: copy to the GPU and back, which the predicted time leaves out"};
  plan.step_data.insert(plan.step_data.begin(), step);
  plan.steps.insert(plan.steps.begin(), step.description);
  plan.workspace_bytes += copies.bytes();
  return plan;
}

}  // namespace polygemm
