#include "core/routes/routines/step_costs.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/layout.hpp"
#include "core/select/cost_model.hpp"

namespace polygemm::core {
namespace {

struct StepCosts {
  const Target& target;
  const Rates& rates;
  const CostTable& costs;

  /// A step whose columns each wait for the one before, and which has so many multiply-adds.
  [[nodiscard]] double in_turn(const char* per_column, std::int64_t cols, double terms,
                               Element element) const {
    const double cycles = std::max(costs[per_column] * static_cast<double>(cols),
                                   costs["routine.cycles_per_term"] * terms * size_bytes(element) *
                                       (is_complex(element) ? 2 : 1) / 8 / rates.processors);
    return rates.launch_seconds +
           (costs["routine.start_cycles"] + cycles) / rates.cycles_per_second;
  }

  double operator()(const CombineStep& step) const {
    const double sources = step.alpha == 0 ? 0 : step.mirror == CombineStep::Mirror::adds ? 2 : 1;
    const double bytes =
        sources * bytes_of(step.source) + (step.beta == 0 ? 1 : 2) * bytes_of(step.destination);
    return pass_seconds(rates, step.writes_only_lower ? bytes / 2 : bytes);
  }

  double operator()(const PlainProductStep& step) const {
    const Element element = step.c.element;
    const auto depth =
        static_cast<double>(step.b.cols * (step.mirror == CombineStep::Mirror::adds ? 2 : 1));
    const auto rows = static_cast<double>(step.c.rows);
    const auto cols = static_cast<double>(step.c.cols);
    const double outputs = static_cast<double>(step.c.batch) * cols *
                           (step.writes_only_lower ? rows - cols / 2 : rows);
    const double products = is_complex(element) ? 4 : 1;
    const double width = element == Element::f64   ? costs["routine.f64_share"]
                         : element == Element::c64 ? 1
                                                   : costs["routine.f32_share"];
    const double slowdown =
        step.mirror == CombineStep::Mirror::fills ? costs["routine.filling_slowdown"] : 1;
    const double cycles =
        costs["routine.start_cycles"] +
        overlapped(costs["routine.product_cycles_per_depth"] * depth * std::sqrt(products),
                   costs["routine.product_cycles_per_term"] * outputs * depth * products * width *
                       slowdown / rates.processors);
    const double peak = target.peak_of(Format{component_of(element)});
    return std::max(cycles / rates.cycles_per_second,
                    peak > 0 ? 2 * products * outputs * depth / peak : 0) +
           pass_seconds(rates, (step.beta == 0 ? 1 : 2) * outputs * size_bytes(element));
  }

  double operator()(const TriangleStep& step) const {
    const auto terms =
        static_cast<double>(step.b.batch * step.b.cols * step.a.rows * step.a.rows) / 2;
    return in_turn("routine.triangle_cycles_per_column", step.a.rows, terms, step.a.element);
  }

  double operator()(const CholeskyStep& step) const {
    const double terms = std::pow(step.a.rows, 3) / 6;
    return in_turn("routine.cholesky_cycles_per_column", step.a.rows, terms, step.a.element);
  }

  double operator()(const SwapRowsStep& step) const {
    const int bytes = size_bytes(step.a.element);
    const int scattered_bytes = runs_down_columns(step.a) ? sector_bytes : bytes;
    return rates.launch_seconds +
           pass_seconds(rates, 2.0 * static_cast<double>(step.count * step.a.cols) *
                                   (bytes + scattered_bytes));
  }

  double operator()(const PanelStep& step) const {
    const auto terms =
        static_cast<double>((step.a.rows - step.failure.first_col) * step.cols * step.cols);
    return in_turn("routine.panel_cycles_per_column", step.cols, terms, step.a.element) +
           (*this)(SwapRowsStep{step.a, step.pivots, 0, step.cols});
  }

  double operator()(const FoldStep& step) const {
    return pass_seconds(rates, bytes_of(step.source));
  }
};

}  // namespace

double step_seconds(const Site& site, const RoutineStep& step) {
  const Rates& rates = site.target.rates;
  if (rates.costs == nullptr || rates.cycles_per_second == 0) return 0;
  return with_host_time(rates, std::visit(StepCosts{site.target, rates, rates.costs->table}, step),
                        1, 0, false);
}

double waiting_seconds(const Site& site) {
  constexpr double launches = 4;
  return site.is_the_host() ? 0 : launches * site.target.rates.launch_seconds;
}

}  // namespace polygemm::core
