#include "core/routes/planner.hpp"

#include <algorithm>
#include <tuple>

#include "core/base/text.hpp"
#include "core/routes/emulated/planner.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/guards.hpp"

namespace polygemm::core {
namespace {

void require_named_kernel(const Request& request) {
  if (request.kernel.empty()) return;
  const KernelDescriptor* const row = find_kernel(request.kernel);
  if (row == nullptr) {
    throw_invalid_argument("there is no kernel '", request.kernel, "'; `polygemm info` lists them");
  }
  if (!takes(request.target, *row)) {
    throw_unsupported("kernel ", row->name, " runs on ", row->architecture, " through the ",
                      row->backend, " backend, but this call is for ", request.target.name,
                      " through the ", request.target.running_backend(), " backend");
  }
}

[[noreturn]] void refuse_request(const Request& request, const std::vector<Refusal>& closest) {
  const Target& target = request.target;
  if (closest.empty()) {
    throw_unsupported("this release has no kernels for ", target.name, " (", target.architecture,
                      "); `polygemm info` lists the targets that it has");
  }
  std::string reasons;
  for (const Refusal& refusal : closest) {
    if (reasons.find(refusal.reason) == std::string::npos) {
      reasons += text(" ", refusal.kernel, ": ", refusal.reason, ".");
    }
  }
  throw_unsupported("no kernel for ", target.name, " multiplies ", to_string(request.a.used),
                    " by ", to_string(request.b.used), " at accuracy ", to_string(request.accuracy),
                    ".", reasons);
}

/// Gives `route` the best other for what its guard turns away. Returns false if there is none.
// NOLINTNEXTLINE(misc-no-recursion): a fallback has none of its own.
bool add_fallback(Request request, const Vetting& failure_of, Candidate& route) {
  request.is_fallback = true;
  name_kernel({}, request);
  std::vector<Refusal> ignored;
  const Candidate wider = best_route(request, failure_of, ignored).route;
  if (wider.kernel == nullptr) return false;
  route.workspace_bytes = std::max(route.workspace_bytes, wider.workspace_bytes);
  widen(route.bound, wider.bound);
  route.fallback = std::make_shared<const Candidate>(wider);
  return true;
}

/// FP8's narrow window is missed too often to leave that to the plain loop, except in a product so
/// small that two idle launches would slow it every time.
bool gains_by_a_fallback(const Request& request, const Candidate& route) {
  constexpr double launches_worth_two_more = 100;
  return !route.scheme && leaves_row_scales(route) &&
         route.cost.seconds >= launches_worth_two_more * request.target.rates.launch_seconds;
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): a fallback has none of its own.
Choice best_route(const Request& request, const Vetting& failure_of,
                  std::vector<Refusal>& closest) {
  Choice choice;
  std::vector<Candidate> routes;
  auto closest_cause = Obstacle::Cause::elements;
  for (const KernelDescriptor& kernel : kernel_table()) {
    if (!is_a_candidate(request, kernel)) continue;
    Candidate route;
    route.kernel = &kernel;
    if (const auto obstacle = evaluate(request, route)) {
      choice.refused.push_back({kernel.name, obstacle->reason});
      if (obstacle->cause > closest_cause) closest.clear();
      closest_cause = std::max(closest_cause, obstacle->cause);
      if (obstacle->cause == closest_cause) closest.push_back(choice.refused.back());
    } else {
      routes.push_back(route);
    }
  }
  // Widening costs workspace, so it serves only what no kernel takes as it is, unless a tolerance
  // asks for the cheapest route.
  const bool avoids_widening = request.accuracy.level != Accuracy::Level::tolerance;
  // Chains stand narrowest first, and their bits must not change with the shape.
  const bool ranks_by_time = !is_a_chain(request.target);
  std::ranges::sort(routes, {}, [&](const Candidate& route) {
    const bool packs = route.a.packed.is_used() || route.b.packed.is_used();
    const double least_gain = packs ? gain_worth_workspace : 1;
    return std::tuple{avoids_widening && (route.a.widened || route.b.widened),
                      ranks_by_time ? route.cost.seconds * least_gain : 0, route.kernel};
  });
  if (!routes.empty()) closest.clear();
  for (Candidate& route : routes) {
    const std::string failure =
        failure_of && request.kernel.empty() ? failure_of(*route.kernel) : "";
    if (!failure.empty()) {
      choice.withdrawn.push_back(
          {route.kernel->name, text("it failed its first check on this device, where ", failure)});
      closest.push_back(choice.withdrawn.back());
    } else if (guards_small_numbers(route) && !add_fallback(request, failure_of, route)) {
      closest.push_back({route.kernel->name,
                         "it flushes subnormals to zero, and no kernel that keeps them can stand "
                         "in; allow more workspace, or ask for the accuracy fast"});
    } else {
      choice.route = route;
      return choice;
    }
    choice.refused.push_back(closest.back());
  }
  return choice;
}

Choice choose_route(const Request& request, const Vetting& failure_of) {
  require_named_kernel(request);
  std::vector<Refusal> closest;
  Choice choice = request.is_listed || request.is_sparse()
                      ? best_route(request, failure_of, closest)
                      : native_or_emulated_route(request, failure_of, closest);
  if (choice.route.kernel == nullptr) refuse_request(request, closest);
  if (gains_by_a_fallback(request, choice.route)) add_fallback(request, failure_of, choice.route);
  return choice;
}

}  // namespace polygemm::core
