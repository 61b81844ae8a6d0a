// The routes that launch kernels for one product of dense operands: Direct, Emulated and Guarded.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "core/routes/route.hpp"

namespace polygemm::core {

struct Method;

/// What a route passes on to its fallback.
struct Handover {
  Predicate predicate{};  ///< Holds if the data failed the route's range check.
  /// The bytes at the start of the workspace that the fallback must leave alone.
  std::size_t workspace_offset = 0;
  /// The quantised operands are already in the fallback's regions.
  bool are_operands_quantized = false;
  /// Which tiles of D are left to a fallback that has a `SpanTile`. Their rows and columns are D's
  /// own.
  TileSpans spans{};
};

/// How a route that can take single tiles of D wants their spans.
struct SpanTile {
  int rows;  ///< These two count elements of D.
  int cols;
  bool counts_real_terms;  ///< A complex term counts as two.

  friend bool operator==(const SpanTile&, const SpanTile&) = default;
};

class KernelRoute;
using KernelRoutePtr = std::shared_ptr<const KernelRoute>;

class KernelRoute : public Route {
 public:
  using Route::Route;

  /// The kernel that takes data which passes the range check, and how its operands reach it.
  [[nodiscard]] virtual const Candidate& candidate() const = 0;
  /// Null unless the product is emulated, or embeds a complex one.
  [[nodiscard]] virtual const Method* method() const { return nullptr; }

  void run(const Execution& execution, const Call& call) const final {
    multiply(execution, call.problem, {});
  }
  /// Writes D only if the predicate of `from` holds and the data passes this route's range check.
  // NOLINTNEXTLINE(modernize-use-nodiscard): a route without a fallback leaves nothing.
  virtual Handover multiply(const Execution& execution, const Problem& problem,
                            const Handover& from) const = 0;
  /// Leaves beta * C, rounded as `multiply` would round it. It needs no workspace.
  virtual void scale_c(const Execution& execution, const Problem& problem) const = 0;

  /// The plan's step that says when the kernel named `fallback` takes over from this route.
  [[nodiscard]] virtual PlanStep guard_step(const std::string& fallback) const = 0;
  /// Adds the plan's steps for data that this route refuses: its fallbacks, or a repair in double.
  virtual void describe_later_chances(Plan& /*plan*/) const {}

  [[nodiscard]] virtual std::optional<SpanTile> span_tile() const { return {}; }

  /// The part of the route that needs no fallback, and so accepts any data.
  [[nodiscard]] virtual KernelRoutePtr unguarded() const { return shared(); }
  /// A route that gives the same bits within that workspace, or null.
  [[nodiscard]] virtual KernelRoutePtr within(std::size_t limit_bytes) const {
    return summary().workspace_bytes <= limit_bytes ? shared() : nullptr;
  }

 private:
  [[nodiscard]] KernelRoutePtr shared() const { return {shared_from_this(), this}; }
};

inline Summary summary_of(const Candidate& candidate) {
  return {candidate.kernel, candidate.workspace_bytes, 0, candidate.bound, candidate.cost.seconds};
}

struct Choice {
  KernelRoutePtr route;  ///< Null if every kernel was refused.
  Refusals refusals;
};

}  // namespace polygemm::core
