#include "core/api/dispatch.hpp"

#include <cstdio>
#include <optional>
#include <utility>

#include "core/api/first_use.hpp"
#include "core/api/plan_cache.hpp"
#include "core/api/reachability.hpp"
#include "core/api/recent_calls.hpp"
#include "core/base/lifetime.hpp"
#include "core/base/log.hpp"
#include "core/base/overlap.hpp"
#include "core/operands/call_validation.hpp"
#include "core/routes/offload/cut.hpp"
#include "core/routes/short_memory.hpp"
#include "core/routes/tree.hpp"
#include "core/runtime/counters.hpp"
#include "core/select/unlocking.hpp"

namespace polygemm::core {

Site site_of(const Placement& placement) {
  const GpuBackend* const gpu = placement.gpu();
  return {.target = placement.target(),
          .is_present = true,
          .gpu = gpu != nullptr
                     ? &gpu->devices()[static_cast<std::size_t>(placement.queue().device)]
                     : nullptr,
          .is_offloaded = placement.offload_gpu() != nullptr,
          .unlocked = unlocked_on(placement),
          .failure_of =
              [&placement](const KernelDescriptor& kernel) {
                return first_use_failure(placement, kernel);
              },
          .vendor_absence = [gpu] { return gpu->vendor_absence(); }};
}

Site named_site(const Options& options) {
  const Target target = named_target(options);
  return {.target = target,
          .unlocked = options.after_selftest ? all_unlocked() : unlocked_for(target)};
}

namespace {

/// Returns whether the tree has an emulation.
bool log_tree(const Site& site, const Route& root, const Problem& problem) {
  Plan plan = describe_tree(site, root);
  plan.refused.clear();
  const std::string message =
      text("polygemm: ", problem.d.rows, "x", problem.d.cols, "x", problem.a.values.cols,
           ", batch ", problem.d.batch, "\n", plan.explain());
  std::fputs(message.c_str(), stderr);
  return plan.emulation != Emulation::off;
}

/// A GPU decides as it runs, so this waits for it. A call that is only captured has no outcome yet.
void log_outcome(const Placement& placement) {
  if (const GpuBackend* const gpu = placement.gpu()) {
    if (gpu->may_replay(placement.queue())) return;
    gpu->wait(placement.queue());
  }
  std::fputs(text("polygemm: so far, ", emulation_counts().explain(), "\n").c_str(), stderr);
}

/// Such a call may come down to one multiply on the caller's own matrices.
bool is_plain(const Call& call) {
  return !call.has_post_ops() && !call.has_lists() && !call.groups;
}

}  // namespace

void run_call(const Queue& queue, const Call& call, const Options& options) {
  if (is_plain(call) && per_thread<RecentCalls>().repeat(queue, call.problem, options))
    return count_not_planned(call.problem.d);
  validate_call(call, options);
  // Even an empty result has an amax, and may have scales.
  if (is_empty(call.problem.d) && !call.has_post_ops()) return;
  validate_call_memory(call, options.workspace);
  run_placed(queue, Placement(queue, options), call, options);
}

void run_placed(const Queue& queue, const Placement& placement, Call call, const Options& options) {
  const Site site = site_of(placement);
  std::optional<Placement> host;
  if (site.is_offloaded) host.emplace(Queue::host(queue.parallel_for), Options{});
  require_reachable(site, placement, host ? *host : placement, call, options.workspace);
  if (site.is_offloaded) call.is_resident = residence_of(placement, call.problem);

  // This reference keeps the tree alive if the caller's parallel-for calls the library again and
  // evicts it from the cache.
  const RoutePtr root = cached_tree(site, call, options);
  const bool logs_outcome = logs() && log_tree(site, *root, call.problem) && is_counting();

  std::optional<RepeatableLaunch> launch;
  const bool may_repeat = is_plain(call) && site.gpu != nullptr && !site.is_offloaded && !logs();
  const Execution execution{site,
                            host ? *host : placement,
                            host ? &placement : nullptr,
                            static_cast<std::byte*>(options.workspace.data),
                            options.workspace,
                            may_repeat ? &launch : nullptr};
  if (options.workspace.data != nullptr) {
    root->run(execution, call);
  } else {
    run_from_pool(*root, execution, call, plan_call, options);
  }
  if (logs_outcome) log_outcome(placement);
  if (launch)
    per_thread<RecentCalls>().remember(queue, call.problem, options, placement, std::move(*launch));
}

Plan plan_of_call(const Queue& queue, Call call, const Options& options) {
  validate_call(call, options);
  std::optional<Placement> placement;
  if (options.target.empty()) placement.emplace(queue, options);
  const Site site = placement ? site_of(*placement) : named_site(options);
  if (placement && site.is_offloaded) call.is_resident = residence_of(*placement, call.problem);
  return describe_tree(site, *cached_tree(site, call, options));
}

}  // namespace polygemm::core
