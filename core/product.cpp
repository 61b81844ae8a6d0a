#include "core/product.hpp"

#include <algorithm>
#include <cstdio>
#include <list>
#include <utility>

#include "core/describe.hpp"
#include "core/error_bound.hpp"
#include "core/execute.hpp"
#include "core/first_use.hpp"
#include "core/lifetime.hpp"
#include "core/log.hpp"
#include "core/overlap.hpp"
#include "core/planner.hpp"
#include "core/recent_calls.hpp"
#include "core/sparse_call.hpp"
#include "core/staging/pipeline.hpp"
#include "core/text.hpp"
#include "core/tuned_routes.hpp"

namespace polygemm::core {
namespace {

Choice choose_route_on(const Placement& placement, const Request& request) {
  return tuned_or_planned_route(placement, request, [&](const KernelRow& kernel) {
    return first_use_failure(placement, kernel);
  });
}

template <class Choose>
Route unless_refused(const Choose& choose) {
  try {
    return choose().route;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return {};
  }
}

const Route& cached_route_if_any(const Placement& placement, const Request& request) {
  constexpr std::size_t capacity = 64;
  using Entry = std::pair<Request, Route>;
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

Plan plan_request(const Placement& placement, const Request& request) {
  cached_route(placement, request);
  return describe(request, choose_route_on(placement, request));
}

void multiply_staged(const Placement& placement, const Problem& host, const Options& options) {
  const Cut cut(placement, host, options);
  // Any refusal comes before any work.
  for (const Problem& sample : cut.samples()) {
    const Request request = placed_request(placement, sample, cut.options());
    cached_route(placement, request);
    log_plan(placement, request);
  }
  run_staged(placement, cut, host.alpha != 0, [&](const Problem& panel) {
    const Request request = placed_request(placement, panel, cut.options());
    execute(placement, panel, request, cached_route(placement, request), nullptr);
  });
}

/// The plan of the largest panel, with the bound, the memory and the time of them all.
Plan plan_staged(const Placement& placement, const Problem& host, const Options& options) {
  const Cut cut(placement, host, options);
  const std::vector<Problem> samples = cut.samples();
  Plan whole = plan_request(placement, placed_request(placement, samples.front(), cut.options()));
  whole.predicted_seconds = 0;
  for (const Problem& sample : samples) {
    const Route& route = cached_route(placement, placed_request(placement, sample, cut.options()));
    widen(whole.error_bound, route.bound);
    whole.workspace_bytes = std::max(whole.workspace_bytes, route.workspace_bytes);
    const auto alike = std::ranges::count(cut.panels(), extents_of(sample.d), &Window::size);
    whole.predicted_seconds += static_cast<double>(alike) * route.cost.seconds;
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
  return request;
}

const Route& cached_route(const Placement& placement, const Request& request) {
  const Route& route = cached_route_if_any(placement, request);
  if (route.kernel != nullptr) return route;
  // The cache keeps no reasons, so the planner must refuse again.
  choose_route_on(placement, request);
  refuse("no kernel for ", request.target.name, " takes this product");
}

void log_plan(const Placement& placement, const Request& request) {
  if (!logs()) return;
  Plan chosen = plan_request(placement, request);
  chosen.refused.clear();
  const std::string message = text("polygemm: ", request.m(), "x", request.n(), "x", request.k(),
                                   ", batch ", request.batch, "\n", chosen.explain());
  std::fputs(message.c_str(), stderr);
}

void run_product(const Queue& queue, const Problem& problem, const Options& options) {
  auto& recent_calls = per_thread<RecentCalls>();
  if (recent_calls.repeat(queue, problem, options)) return;
  validate_description(problem, options);
  if (is_empty(problem.d)) return;
  validate_memory(problem, options.workspace);
  const Placement placement(queue, options);
  placement.require_reachable(problem, options.workspace);
  if (has_sparsity(problem, options)) return run_expanded(queue, problem, options);
  if (placement.stager() != nullptr) return multiply_staged(placement, problem, options);
  const Request request = placed_request(placement, problem, options);
  // A copy, because the caller's parallel-for may call the library and evict the entry.
  const Route route = cached_route(placement, request);
  log_plan(placement, request);
  auto launch = execute(placement, problem, request, route, options.workspace.data);
  if (launch && placement.gpu() != nullptr && !logs())
    recent_calls.remember(queue, problem, options, placement, std::move(*launch));
}

Plan plan_product(const Queue& queue, const Problem& problem, const Options& options) {
  validate_description(problem, options);
  if (has_sparsity(problem, options)) return plan_expanded(queue, problem, options);
  const Planning planning(queue, options);
  if (planning.is_staged()) return plan_staged(*planning.placement(), problem, options);
  return planning.plan(planning.request(problem));
}

Planning::Planning(const Queue& queue, const Options& options)
    : options_(options),
      placement_(options.target.empty() ? &own_.emplace(queue, options) : nullptr),
      target_(placement_ != nullptr ? placement_->target() : named_target(options)) {}

Planning::Planning(const Placement& placement, const Options& options)
    : options_(options), placement_(&placement), target_(placement.target()) {}

Request Planning::request(const Problem& problem) const {
  return placement_ != nullptr ? placed_request(*placement_, problem, options_)
                               : request_of(problem, options_, target_);
}

Plan Planning::plan(const Request& request) const {
  return placement_ != nullptr ? plan_request(*placement_, request)
                               : describe(request, choose_route(request));
}

Route Planning::route_if_any(const Request& request) const {
  return placement_ != nullptr ? cached_route_if_any(*placement_, request)
                               : unless_refused([&] { return choose_route(request); });
}

}  // namespace polygemm::core
