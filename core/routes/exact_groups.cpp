#include "core/routes/exact_groups.hpp"

#include <algorithm>
#include <utility>

#include "core/base/text.hpp"
#include "core/routes/list_kernel.hpp"
#include "core/routes/product_facts.hpp"
#include "core/runtime/counters.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/evaluate.hpp"

namespace polygemm::core {
namespace {

Summary summary_of_exact_groups(const Request& request) {
  // A rough figure for decoding two elements and adding their product. Nothing is chosen by it.
  constexpr double processor_cycles_per_term = 2;
  const Rates& rates = request.target.rates;
  const double terms = static_cast<double>(request.batch * request.m() * request.n()) *
                       static_cast<double>(request.k());
  // A term is rounded in the sum of its block, with that block's scales, and in the total.
  const double sums_error = repeated(unit_roundoff(Element::f64), 2 * request.k() + 1);
  return {.bound = finished_bound(sums_error, request.output),
          .seconds = rates.launch_seconds + terms * processor_cycles_per_term / rates.processors /
                                                rates.cycles_per_second};
}

class ExactGroupsRoute final : public Route {
 public:
  ExactGroupsRoute(Request request, const Call& form)
      : Route(summary_with_group_post_ops(summary_of_exact_groups(request), form)),
        request_(std::move(request)) {}

  void run(const Execution& execution, const Call& call) const override {
    constexpr std::int64_t least_threads = 256;
    constexpr std::int64_t most_threads = 1 << 16;
    const Problem& problem = call.problem;
    const Matrix& d = problem.d;
    start_amax(execution, call);
    const auto [a_scales, b_scales] = listed_scales_of(call);
    execution.run(ExactGroupsStep{call.groups.value_or(nullptr),
                                  d.batch,
                                  std::clamp(d.rows * d.cols, least_threads, most_threads),
                                  problem.a.values.element,
                                  a_scales,
                                  b_scales,
                                  {problem.alpha.real, problem.beta.real, {}, {}, {}, d},
                                  fused_post_ops_of(call.epilogue, d.element)});
    if (problem.alpha != 0) count_not_planned(d);
  }

  void describe(const Site& /*site*/, Plan& plan) const override {
    // It is built and tested wherever the kernels for groups are, and has their evidence.
    const auto kernels = kernel_table();
    const auto sibling = std::ranges::find_if(kernels, [&](const KernelDescriptor& kernel) {
      return kernel.takes_lists() && takes(request_.target, kernel);
    });
    plan.backend = request_.target.running_backend();
    plan.target = request_.target.name;
    plan.kernel = "none";
    plan.instruction = "fma in double";
    plan.evidence = label_of(sibling != kernels.end() ? sibling->evidence : Evidence::compiled);
    plan.a_format = request_.a.used;
    plan.b_format = request_.b.used;
    plan.accuracy = request_.accuracy;
    plan.peak_format = f64;
    plan.warnings.push_back(text("no kernel here takes groups of ", to_string(request_.a.used),
                                 " by ", to_string(request_.b.used),
                                 " at this accuracy and workspace limit, so they are far slower "
                                 "than unscaled groups of 16 bits"));
    add_step(plan, {PlanStep::Kind::multiply, "multiply: each group term by term, in double"});
  }

 private:
  Request request_;
};

}  // namespace

bool may_take_exact_groups(const Request& request) {
  const Element element = request.a.stored.element;
  const bool is_fp8 = size_bytes(element) == 1 && !is_integer(element);
  const auto is_as_stored = [](const OperandRequest& operand) {
    return !operand.converts() && !operand.original;
  };
  return (is_fp8 || request.a.stored.scaled() || request.b.stored.scaled()) &&
         size_bytes(element) > 0 && is_as_stored(request.a) && is_as_stored(request.b) &&
         request.kernel.empty() && request.accuracy != reproducible &&
         !request.names_an_emulation();
}

RoutePtr exact_groups(const Request& request, const Call& form) {
  return std::make_shared<ExactGroupsRoute>(request, form);
}

}  // namespace polygemm::core
