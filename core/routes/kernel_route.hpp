// The routes that launch kernels for one product of dense operands: Direct, Emulated and Guarded.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "core/routes/route.hpp"

namespace polygemm::core {

struct Method;

/// What a route leaves to its fallback.
struct Handover {
  Predicate predicate{};                ///< Holds if the data did not suit the route.
  std::size_t workspace_offset = 0;     ///< What the route still needs of the workspace, in bytes.
  bool are_operands_quantized = false;  ///< Both have the same regions for them.
};

class KernelRoute;
using KernelRoutePtr = std::shared_ptr<const KernelRoute>;

class KernelRoute : public Route, public std::enable_shared_from_this<KernelRoute> {
 public:
  using Route::Route;

  /// The kernel that takes usual data, and how it is fed.
  [[nodiscard]] virtual const Candidate& candidate() const = 0;
  /// Null unless the product is built from others.
  [[nodiscard]] virtual const Method* method() const { return nullptr; }

  void run(const Execution& execution, const Call& call) const final {
    multiply(execution, call.problem, {});
  }
  /// Writes D only where the predicate of `from` holds, and the data suits this route.
  // NOLINTNEXTLINE(modernize-use-nodiscard): a route without a fallback leaves nothing.
  virtual Handover multiply(const Execution& execution, const Problem& problem,
                            const Handover& from) const = 0;
  /// Leaves beta * C, rounded as `multiply` would round it. It needs no workspace.
  virtual void scale_c(const Execution& execution, const Problem& problem) const = 0;

  /// The step that says when `fallback` takes over from this route.
  [[nodiscard]] virtual PlanStep guard_step(const std::string& fallback) const = 0;
  /// Adds the step for data that no kernel takes, if there can be any.
  virtual void describe_last_resort(Plan& /*plan*/) const {}

  /// The part of the route that takes all data.
  [[nodiscard]] virtual KernelRoutePtr unguarded() const { return shared_from_this(); }
  /// A route that gives the same bits within that workspace, or null.
  [[nodiscard]] virtual KernelRoutePtr within(std::size_t limit_bytes) const {
    return summary().workspace_bytes <= limit_bytes ? shared_from_this() : nullptr;
  }
};

inline Summary summary_of(const Candidate& candidate) {
  return {candidate.kernel, candidate.workspace_bytes, 0, candidate.bound, candidate.cost.seconds};
}

struct Choice {
  KernelRoutePtr route;  ///< Null if all were refused.
  Refusals refusals;
};

}  // namespace polygemm::core
