#include "core/routes/part_routes.hpp"

#include <algorithm>
#include <stdexcept>

#include "core/select/error_bound.hpp"

namespace polygemm::core {
namespace {

/// A copy in workspace has no address while it is planned, and an aligned one when it runs.
Call form_of_part(const Call& part) {
  Call form = form_of(part);
  for_each_matrix_of(form.problem, [](auto& matrix) { matrix.data = alignment_of(matrix.data); });
  return form;
}

}  // namespace

const Route& PartRoutes::add(const Site& site, const Call& part, const Options& options,
                             Planner planner) {
  const Call form = form_of_part(part);
  const auto known = std::ranges::find(routes_, form, &std::pair<Call, RoutePtr>::first);
  if (known != routes_.end()) return *known->second;
  return *routes_.emplace_back(form, planner(site, form, options)).second;
}

const Route& PartRoutes::route_of(const Call& part) const {
  const auto known =
      std::ranges::find(routes_, form_of_part(part), &std::pair<Call, RoutePtr>::first);
  if (known == routes_.end())
    throw std::logic_error("polygemm: a part of the call was not planned");
  return *known->second;
}

Summary PartRoutes::summary() const {
  Summary all = first().summary();
  for (const auto& [form, route] : routes_) {
    all.workspace_bytes = std::max(all.workspace_bytes, route->summary().workspace_bytes);
    widen(all.bound, route->summary().bound);
  }
  return all;
}

std::optional<PartRoutes> PartRoutes::with_smaller_blocks() const {
  const std::size_t most_bytes = summary().workspace_bytes;
  PartRoutes smaller = *this;
  for (auto& [form, route] : smaller.routes_) {
    if (route->summary().workspace_bytes < most_bytes) continue;
    route = route->with_smaller_blocks();
    if (!route) return {};
  }
  return smaller;
}

}  // namespace polygemm::core
