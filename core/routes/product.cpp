#include "core/routes/product.hpp"

#include <algorithm>
#include <cstdio>
#include <list>
#include <utility>

#include "core/api/first_use.hpp"
#include "core/api/recent_calls.hpp"
#include "core/base/lifetime.hpp"
#include "core/base/log.hpp"
#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/routes/describe.hpp"
#include "core/routes/execute.hpp"
#include "core/routes/offload/pipeline.hpp"
#include "core/routes/planner.hpp"
#include "core/routes/short_memory.hpp"
#include "core/routes/sparse_call.hpp"
#include "core/routes/symmetry.hpp"
#include "core/routes/tuning.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/unlocking.hpp"

namespace polygemm::core {
namespace {

Choice choose_route_on(const Placement& placement, const Request& request) {
  return tuned_or_planned_route(placement, request, [&](const KernelDescriptor& kernel) {
    return first_use_failure(placement, kernel);
  });
}

template <class Choose>
Candidate unless_refused(const Choose& choose) {
  try {
    return choose().route;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return {};
  }
}

std::optional<RepeatableLaunch> execute_or_make_do(const Placement& placement,
                                                   const Problem& problem, const Request& request,
                                                   const Candidate& route, void* workspace) {
  try {
    return execute(placement, problem, request, route, workspace);
  } catch (const NoWorkspace&) {
    if (!execute_in_less_memory(placement, problem, request, route)) throw;
    return {};
  }
}

/// For memory that the device reaches.
Plan plan_resident(const Planning& planning, const Problem& problem, const Options& options) {
  return has_sparsity(problem, options) ? plan_sparse(planning, problem, options)
                                        : planning.plan(planning.request(problem, options));
}

void multiply_staged(const Placement& placement, const Problem& host, const Options& options) {
  const Cut cut(placement, host, options);
  const bool is_sparse = has_sparsity(host, options);
  // Any refusal comes before any work.
  for (const Problem& sample : cut.samples()) {
    if (is_sparse) {
      plan_sparse(Planning(placement, options), sample, cut.options());
      continue;
    }
    const Request request = placed_request(placement, sample, cut.options());
    cached_route(placement, request);
    log_plan(placement, request);
  }
  // Panels of different shapes may take different routes, so the host mirrors what comes back.
  const auto is_on_the_host = [](const void* data) {
    return queue_for(data).platform == Platform::host;
  };
  Symmetry symmetry = symmetry_of(host, a_format_of(host, options), b_format_of(host, options));
  if (symmetry != Symmetry::none &&
      !(is_on_the_host(host.d.data) && (host.beta == 0 || is_on_the_host(host.c.data))))
    symmetry = Symmetry::none;
  const Placement on_the_host(Queue::host(placement.queue().parallel_for), {});
  std::uint64_t word = 0;
  const Mirroring mirroring(on_the_host, host, symmetry, &word);
  run_staged(placement, cut, host.alpha != 0, [&](const Problem& panel) {
    if (is_sparse) return void(run_sparse(placement, panel, cut.options()));
    const Request request = placed_request(placement, panel, cut.options());
    execute_or_make_do(placement, panel, request, Candidate(cached_route(placement, request)),
                       nullptr);
  });
  mirroring.finish();
}

/// Only its bound, memory and time, which a dense product has in the cache.
Plan outline_of(const Planning& planning, const Problem& problem, const Options& options) {
  if (has_sparsity(problem, options)) return plan_sparse(planning, problem, options);
  const Candidate& route = cached_route(*planning.placement(), planning.request(problem, options));
  Plan outline;
  outline.error_bound = route.bound;
  outline.workspace_bytes = route.workspace_bytes;
  outline.predicted_seconds = route.cost.seconds;
  return outline;
}

/// The plan of the largest panel, with the bound, the memory and the time of them all.
Plan plan_staged(const Planning& planning, const Problem& host, const Options& options) {
  const Cut cut(*planning.placement(), host, options);
  const std::vector<Problem> samples = cut.samples();
  Plan whole = plan_resident(planning, samples.front(), cut.options());
  whole.predicted_seconds = 0;
  for (const Problem& sample : samples) {
    const Plan part = outline_of(planning, sample, cut.options());
    widen(whole.error_bound, part.error_bound);
    whole.workspace_bytes = std::max(whole.workspace_bytes, part.workspace_bytes);
    const auto alike = std::ranges::count(cut.panels(), extents_of(sample.d), &Window::size);
    whole.predicted_seconds += static_cast<double>(alike) * part.predicted_seconds;
  }
  whole.workspace_bytes += cut.bytes();
  if (cut.bytes() == 0) return whole;
  const std::size_t count = cut.panels().size();
  whole.steps.insert(whole.steps.begin(),
                     text("stage: copy to the GPU and back",
                          count > 1 ? text(" in ", count, " panels of ", samples.front().d.rows,
                                           "x", samples.front().d.cols)
                                    : "",
                          ", which the predicted time leaves out"));
  return whole;
}

}  // namespace

Request placed_request(const Placement& placement, const Problem& problem, const Options& options) {
  Request request = request_of(problem, options, placement.target());
  if (placement.gpu() != nullptr) request.device = placement.queue().device;
  request.unlocked = unlocked_on(placement);
  return request;
}

const Candidate& cached_route_if_any(const Placement& placement, const Request& request) {
  constexpr std::size_t capacity = 64;
  using Entry = std::pair<Request, Candidate>;
  auto& recent = per_thread<std::list<Entry>>();
  const auto entry = std::ranges::find(recent, request, &Entry::first);
  if (entry != recent.end()) {
    recent.splice(recent.begin(), recent, entry);
  } else {
    recent.emplace_front(request,
                         unless_refused([&] { return choose_route_on(placement, request); }));
    if (recent.size() > capacity) recent.pop_back();
  }
  return recent.front().second;
}

const Candidate& cached_route(const Placement& placement, const Request& request) {
  const Candidate& route = cached_route_if_any(placement, request);
  if (route.kernel != nullptr) return route;
  // The cache keeps no reasons, so the planner must refuse again.
  choose_route_on(placement, request);
  throw_unsupported("no kernel for ", request.target.name, " takes this product");
}

void log_plan(const Placement& placement, const Request& request) {
  if (!logs()) return;
  Plan chosen = Planning(placement, {}).plan(request);
  chosen.refused.clear();
  const std::string message = text("polygemm: ", request.m(), "x", request.n(), "x", request.k(),
                                   ", batch ", request.batch, "\n", chosen.explain());
  std::fputs(message.c_str(), stderr);
}

std::optional<RepeatableLaunch> run_request(const Placement& placement, const Problem& problem,
                                            const Request& request, void* workspace) {
  // A copy, because the caller's parallel-for may call the library and evict the entry.
  const Candidate route = cached_route(placement, request);
  log_plan(placement, request);
  return execute_or_make_do(placement, problem, request, route, workspace);
}

void run_product(const Queue& queue, const Problem& problem, const Options& options) {
  auto& recent_calls = per_thread<RecentCalls>();
  if (recent_calls.repeat(queue, problem, options)) return;
  validate_description(problem, options);
  if (is_empty(problem.d)) return;
  validate_memory(problem, options.workspace);
  const Placement placement(queue, options);
  placement.require_reachable(problem, options.workspace);
  if (placement.offload_gpu() != nullptr) {
    return with_host_expansion(
        queue, problem, options,
        [&](const Problem& host, const Options& own) { multiply_staged(placement, host, own); });
  }
  auto launch = has_sparsity(problem, options)
                    ? run_sparse(placement, problem, options)
                    : run_request(placement, problem, placed_request(placement, problem, options),
                                  options.workspace.data);
  if (launch && placement.gpu() != nullptr && !logs())
    recent_calls.remember(queue, problem, options, placement, std::move(*launch));
}

Plan plan_product(const Queue& queue, const Problem& problem, const Options& options) {
  validate_description(problem, options);
  const Planning planning(queue, options);
  if (!planning.is_offloaded()) return plan_resident(planning, problem, options);
  const auto [host, own] = as_expanded(problem, options);
  return plan_staged(planning, host, own);
}

Planning::Planning(const Queue& queue, const Options& options)
    : options_(options),
      placement_(options.target.empty() ? &own_.emplace(queue, options) : nullptr),
      target_(placement_ != nullptr ? placement_->target() : named_target(options)) {}

Planning::Planning(const Placement& placement, const Options& options)
    : options_(options), placement_(&placement), target_(placement.target()) {}

Request Planning::request(const Problem& problem, const Options& options) const {
  if (placement_ != nullptr) return placed_request(*placement_, problem, options);
  Request request = request_of(problem, options, target_);
  request.unlocked = options.after_selftest ? all_unlocked() : unlocked_for(target_);
  return request;
}

Plan Planning::plan(const Request& request) const {
  const std::optional<Request> unlocked = with_all_unlocked(request);
  const Candidate best = unlocked ? route_if_any(*unlocked) : Candidate{};
  Plan chosen;
  if (placement_ != nullptr) {
    cached_route(*placement_, request);
    chosen = describe(request, choose_route_on(*placement_, request));
  } else {
    const bool is_all_locked = unlocked && route_if_any(request).kernel == nullptr;
    chosen = describe(request, choose_route(is_all_locked ? *unlocked : request));
  }
  mention_locked(request, best, best.cost.seconds, chosen);
  return chosen;
}

Candidate Planning::route_if_any(const Request& request) const {
  return placement_ != nullptr ? cached_route_if_any(*placement_, request)
                               : unless_refused([&] { return choose_route(request); });
}

}  // namespace polygemm::core
