#include "core/routes/chains.hpp"

#include <cmath>
#include <numbers>
#include <utility>

#include "core/base/precision.hpp"
#include "core/base/text.hpp"
#include "core/routes/emulated/emulated.hpp"
#include "core/routes/non_finite_operands.hpp"
#include "core/routes/symmetry.hpp"
#include "core/runtime/counters.hpp"
#include "polygemm/detail/codec.hpp"

namespace polygemm::core {
namespace {

/// A chain can round each number as it reads it, in the default way, but finds no scales.
bool chains_can_read(const OperandRequest& operand, const Rounding& rounding) {
  const Format& stored = operand.original ? operand.original->second : operand.stored;
  const bool rounds_as_usual = rounding.saturate || !detail::saturates(operand.used.element);
  return !operand.positions && (stored == operand.used ||
                                (!stored.scaled() && !operand.used.scaled() && rounds_as_usual));
}

bool chains_are_accurate(const Request& request) {
  // A complex sum has twice the terms, and reading a scaled double rounds it.
  const double roundings = 2 * std::numbers::sqrt2 * static_cast<double>(request.k()) + 4;
  return request.accuracy.level != Accuracy::Level::tolerance ||
         roundings * unit_roundoff(Element::f64) <= request.accuracy.tolerance;
}

/// It is planned only while a call runs, and is slower than any kernel.
class Chains final : public Route {
 public:
  explicit Chains(Request request)
      : Route({.bound = {}, .seconds = HUGE_VAL}), request_(std::move(request)) {}

  void run(const Execution& execution, const Call& call) const override {
    const Problem& problem = call.problem;
    // Real chains give an exactly symmetric result without mirroring.
    const Mirroring mirroring(execution.placement, problem,
                              is_complex(request_)
                                  ? symmetry_of(problem, request_.a.used, request_.b.used)
                                  : Symmetry::none,
                              nullptr);
    start_amax(execution, call);
    ChainsStep step = chains_of_all(problem, request_);
    step.post_ops = fused_post_ops_of(call.epilogue, Element::f64);
    execution.run(step);
    mirroring.finish();
    if (problem.alpha == 0) return;
    mark_product(execution.placement, problem, request_);
    count_not_planned(problem.d);
  }

  void describe(const Site& /*site*/, Plan& plan) const override {
    add_step(plan,
             {PlanStep::Kind::multiply, "multiply: term by term in double, for want of memory"});
  }

 private:
  Request request_;
};

}  // namespace

bool may_change_route(const Request& request) {
  // The systolic backend, like a named kernel, is chosen for its particular rounding.
  return request.kernel.empty() && request.target.running_backend() != systolic_name &&
         (request.accuracy != reproducible || request.output == Element::i32);
}

RoutePtr plan_chains(const Request& request, const Call& form) {
  // A NaN that rounding would hide is written into D afterwards, which is too late for an amax.
  const bool needs_marks = hides_non_finite(request.a) || hides_non_finite(request.b);
  if (!may_change_route(request) || !chains_can_read(request.a, request.rounding) ||
      !chains_can_read(request.b, request.rounding) || !chains_are_accurate(request) ||
      (needs_marks && form.epilogue.amax != nullptr) || form.quantized_format ||
      (is_complex(request) && form.has_post_ops()))
    throw_unsupported("this product cannot do without workspace");
  return std::make_shared<Chains>(request);
}

}  // namespace polygemm::core
