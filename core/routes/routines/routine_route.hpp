// The root of the tree for a routine other than GEMM. Its children are the trees of its products.
#pragma once

#include <cstddef>

#include "core/routes/routines/script.hpp"
#include "polygemm/routine_call.hpp"

namespace polygemm::core {

class RoutineRoute {
 public:
  /// The site's own memory must hold the matrices. `shortages` counts how often the pool could not
  /// lend what a plan wanted, and each makes this one take less. Throws `ErrorCode::unsupported` if
  /// no route can take the call.
  RoutineRoute(const Site& site, const RoutineCall& form, const Options& options, int shortages);

  [[nodiscard]] std::size_t workspace_bytes() const { return script_.totals.workspace_bytes(); }

  /// The call must be valid, and have the form for which the route was planned.
  [[nodiscard]] Outcome run(const Execution& execution, const RoutineCall& call) const;

  [[nodiscard]] Plan describe(const Site& site) const;

 private:
  RoutineCall form_;
  Accuracy accuracy_;
  Script script_;
};

}  // namespace polygemm::core
