// Keeps one route for each form of part. There are few forms, since only the last parts are
// smaller, and only the alignment of an address counts.
#pragma once

#include <utility>
#include <vector>

#include "core/routes/route.hpp"

namespace polygemm::core {

class PartRoutes {
 public:
  /// Plans for the part, unless one of its form is known. Returns its route.
  const Route& add(const Site& site, const Call& part, const Options& options, Planner planner);
  /// A part of that form must have been added.
  [[nodiscard]] const Route& route_of(const Call& part) const;
  [[nodiscard]] const Route& first() const { return *routes_.front().second; }

  /// The first part's kernel and time, with the workspace and the bound that serve every part.
  [[nodiscard]] Summary summary() const;
  /// The same parts with less workspace, or nothing if the part that needs most cannot shrink.
  [[nodiscard]] std::optional<PartRoutes> with_smaller_blocks() const;

 private:
  std::vector<std::pair<Call, RoutePtr>> routes_;
};

}  // namespace polygemm::core
