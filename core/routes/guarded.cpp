#include "core/routes/guarded.hpp"

#include <algorithm>
#include <utility>

#include "core/routes/direct/direct.hpp"
#include "core/select/error_bound.hpp"

namespace polygemm::core {
namespace {

Summary summary_of_both(Summary primary, const Summary& fallback, std::size_t offset_bytes) {
  primary.workspace_bytes =
      std::max(primary.workspace_bytes, offset_bytes + fallback.workspace_bytes);
  widen(primary.bound, fallback.bound);
  return primary;
}

class Guarded final : public KernelRoute {
 public:
  Guarded(KernelRoutePtr primary, KernelRoutePtr fallback, std::size_t offset_bytes)
      : KernelRoute(summary_of_both(primary->summary(), fallback->summary(), offset_bytes)),
        primary_(std::move(primary)),
        fallback_(std::move(fallback)),
        offset_bytes_(offset_bytes) {}

  [[nodiscard]] const Candidate& candidate() const override { return primary_->candidate(); }
  [[nodiscard]] const Method* method() const override { return primary_->method(); }

  Handover multiply(const Execution& execution, const Problem& problem,
                    const Handover& from) const override {
    // Neither multiply is the whole call, so neither may be repeated alone.
    const Execution inner = execution.after(0);
    return fallback_->multiply(inner, problem, primary_->multiply(inner, problem, from));
  }

  void scale_c(const Execution& execution, const Problem& problem) const override {
    primary_->scale_c(execution, problem);
  }

  void describe(const Site& site, Plan& plan) const override {
    primary_->describe(site, plan);
    describe_later_chances(plan);
  }

  void describe_later_chances(Plan& plan) const override {
    add_step(plan, primary_->guard_step(fallback_->summary().kernel->name));
    fallback_->describe_later_chances(plan);
  }

  [[nodiscard]] PlanStep guard_step(const std::string& fallback) const override {
    return fallback_->guard_step(fallback);
  }

  [[nodiscard]] KernelRoutePtr unguarded() const override { return fallback_; }

  [[nodiscard]] KernelRoutePtr within(std::size_t limit_bytes) const override {
    KernelRoutePtr primary = primary_->within(limit_bytes);
    KernelRoutePtr fallback = primary ? fallback_->within(limit_bytes - offset_bytes_) : nullptr;
    if (!fallback || (fallback_->span_tile() && fallback->span_tile() != fallback_->span_tile()))
      return nullptr;
    return guarded(std::move(primary), std::move(fallback), offset_bytes_);
  }

 private:
  KernelRoutePtr primary_;
  KernelRoutePtr fallback_;
  std::size_t offset_bytes_;
};

}  // namespace

KernelRoutePtr guarded(KernelRoutePtr primary, KernelRoutePtr fallback, std::size_t offset_bytes) {
  return std::make_shared<Guarded>(std::move(primary), std::move(fallback), offset_bytes);
}

Choice choose_direct(const Request& request, const Vetting& failure_of) {
  Ranking ranking = rank_kernels(request, failure_of);
  Choice choice{nullptr, std::move(ranking.refusals)};
  if (!ranking.best) return choice;
  choice.route = std::make_shared<Direct>(request, *ranking.best, ranking.fallback.has_value());
  if (ranking.fallback)
    choice.route = guarded(choice.route, std::make_shared<Direct>(request, *ranking.fallback), 0);
  return choice;
}

}  // namespace polygemm::core
