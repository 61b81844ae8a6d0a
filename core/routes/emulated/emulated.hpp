// Runs its `Scheme`, one block of D at a time.
#pragma once

#include <optional>
#include <utility>

#include "core/routes/emulated/scheme.hpp"
#include "core/routes/kernel_route.hpp"

namespace polygemm::core {

class Emulated final : public KernelRoute {
 public:
  Emulated(Request request, Scheme scheme)
      : KernelRoute(summary_of(scheme.overall)),
        request_(std::move(request)),
        scheme_(std::move(scheme)) {}

  [[nodiscard]] const Candidate& candidate() const override { return scheme_.overall; }
  [[nodiscard]] const Method* method() const override { return &scheme_.method; }

  /// Predicates do not nest, so this can itself be a fallback only if it has no range check of its
  /// own. The embedding of a complex product has none, and neither has a second method.
  Handover multiply(const Execution& execution, const Problem& problem,
                    const Handover& from) const override;
  void scale_c(const Execution& execution, const Problem& problem) const override;

  void describe(const Site& site, Plan& plan) const override;
  [[nodiscard]] PlanStep guard_step(const std::string& fallback) const override;

  [[nodiscard]] std::optional<SpanTile> span_tile() const override;
  [[nodiscard]] KernelRoutePtr within(std::size_t limit_bytes) const override;

 private:
  Request request_;
  Scheme scheme_;
};

/// The step that computes the whole product as chains of FP64 multiply-adds. Its operands must need
/// no quantising.
ChainsStep chains_of_all(const Problem& problem, const Request& request);

}  // namespace polygemm::core
