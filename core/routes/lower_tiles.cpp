#include "core/routes/lower_tiles.hpp"

#include <utility>

#include "core/base/tiling.hpp"
#include "core/routes/direct/direct.hpp"
#include "core/select/workspace_layout.hpp"

namespace polygemm::core {
namespace {

std::size_t spans_bytes(const LowerSpansStep& step) {
  return aligned_bytes(step.down * step.across * sizeof(Span));
}

Summary with_spans(Summary summary, const LowerSpansStep& step, const Rates& rates) {
  summary.workspace_bytes += spans_bytes(step);
  summary.seconds += rates.launch_seconds;
  return summary;
}

/// With split-K, the reduction adds whatever the skipped tiles have left in the workspace.
class LowerTiles final : public KernelRoute {
 public:
  LowerTiles(KernelRoutePtr inner, const LowerSpansStep& step, const Rates& rates)
      : KernelRoute(with_spans(inner->summary(), step, rates)),
        inner_(std::move(inner)),
        step_(step) {}

  [[nodiscard]] const Candidate& candidate() const override { return inner_->candidate(); }

  Handover multiply(const Execution& execution, const Problem& problem,
                    const Handover& /*from*/) const override {
    LowerSpansStep step = step_;
    step.spans = reinterpret_cast<Span*>(execution.workspace);
    execution.run(step);
    const TileSpans spans{.data = step.spans,
                          .rows = step.tile_rows,
                          .cols = step.tile_cols,
                          .row_stride = static_cast<int>(step.across),
                          .col_stride = 1,
                          .matrix_stride = static_cast<int>(step.down * step.across)};
    return inner_->multiply(execution.after(spans_bytes(step)), problem, {.spans = spans});
  }

  void scale_c(const Execution& execution, const Problem& problem) const override {
    inner_->scale_c(execution, problem);
  }
  void describe(const Site& site, Plan& plan) const override { inner_->describe(site, plan); }
  [[nodiscard]] PlanStep guard_step(const std::string& fallback) const override {
    return inner_->guard_step(fallback);
  }

 private:
  KernelRoutePtr inner_;
  LowerSpansStep step_;
};

}  // namespace

KernelRoutePtr on_lower_tiles(const Request& request, KernelRoutePtr route) {
  const KernelDescriptor& kernel = *route->summary().kernel;
  if (route->method() != nullptr || computed_share(request, kernel) == 1 ||
      !takes_spans(request, kernel) || route->candidate().guard.is_used())
    return route;
  const SpanTile tile = span_tile_of(route->candidate());
  const LowerSpansStep step{
      nullptr,   ceil_div(request.m(), tile.rows), ceil_div(request.n(), tile.cols), tile.rows,
      tile.cols, static_cast<int>(request.k())};
  if (route->summary().workspace_bytes + spans_bytes(step) > request.workspace_limit_bytes)
    return route;
  return std::make_shared<LowerTiles>(std::move(route), step, request.target.rates);
}

}  // namespace polygemm::core
