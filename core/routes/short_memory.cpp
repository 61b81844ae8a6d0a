#include "core/routes/short_memory.hpp"

#include <optional>

namespace polygemm::core {
namespace {

/// Returns false, having done nothing, if the pool cannot lend the route's workspace.
bool try_to_run(const Route& route, const Execution& execution, const Call& call) {
  std::optional<Allocation> pooled;
  try {
    pooled.emplace(execution.placement, route.summary().workspace_bytes);
  } catch (const NoWorkspace&) {
    return false;
  }
  // The next call may find more memory, so it must not repeat this launch.
  Execution own = execution.after(0);
  own.workspace = static_cast<std::byte*>(pooled->data());
  route.run(own, call);
  return true;
}

bool run_in_less_memory(const Route& route, const Execution& execution, const Call& call,
                        Planner planner, const Options& options) {
  const auto plan_under = [&](Scarcity scarcity) {
    Site site = execution.site;
    site.scarcity = scarcity;
    Options own = options;
    if (scarcity == Scarcity::no_workspace) own.workspace.bytes = 0;
    return unless_refused([&] { return planner(site, form_of(call), own); });
  };
  const RoutePtr lean = plan_under(Scarcity::no_packs);
  for (RoutePtr smaller = route.with_smaller_blocks();
       smaller && (!lean || smaller->summary().seconds < lean->summary().seconds);
       smaller = smaller->with_smaller_blocks()) {
    if (try_to_run(*smaller, execution, call)) return true;
  }
  if (lean && try_to_run(*lean, execution, call)) return true;
  const RoutePtr bare = plan_under(Scarcity::no_workspace);
  return bare && try_to_run(*bare, execution, call);
}

}  // namespace

void run_from_pool(const Route& route, const Execution& execution, const Call& call,
                   Planner planner, const Options& options) {
  std::optional<Allocation> pooled;
  try {
    pooled.emplace(execution.placement, route.summary().workspace_bytes);
  } catch (const NoWorkspace&) {
    // An offload's workspace here is host memory, which no other choice of kernel would save.
    if (execution.offload_to != nullptr ||
        !run_in_less_memory(route, execution, call, planner, options))
      throw;
    return;
  }
  Execution own = execution;
  own.workspace = static_cast<std::byte*>(pooled->data());
  route.run(own, call);
}

}  // namespace polygemm::core
