#include "core/routes/stacked.hpp"

#include <memory>
#include <utility>

#include "core/base/text.hpp"
#include "core/operands/stacking.hpp"
#include "core/routes/product.hpp"

namespace polygemm::core {
namespace {

class Stacked final : public Route {
 public:
  Stacked(RoutePtr product, std::int64_t batch)
      : Route(product->summary()), product_(std::move(product)), batch_(batch) {}

  void run(const Execution& execution, const Call& call) const override {
    product_->run(execution, {with_batch_stacked(call.problem)});
    if (execution.launch != nullptr && *execution.launch) (*execution.launch)->is_stacked = true;
  }

  void describe(const Site& site, Plan& plan) const override {
    add_step(plan,
             {PlanStep::Kind::stack,
              text("stack: take the ", batch_, " matrices as one, since they share an operand"),
              'D',
              {},
              batch_});
    product_->describe(site, plan);
  }

  [[nodiscard]] RoutePtr with_smaller_blocks() const override {
    RoutePtr smaller = product_->with_smaller_blocks();
    return smaller ? std::make_shared<Stacked>(std::move(smaller), batch_) : nullptr;
  }

 private:
  RoutePtr product_;
  std::int64_t batch_;
};

POLYGEMM_OWN_FRAME RoutePtr stacked_route(const Site& site, const Call& form,
                                          const Options& options) {
  // One product may be too tall for a kernel, where its parts are not.
  RoutePtr product = unless_refused(
      [&] { return plan_product(site, {with_batch_stacked(form.problem)}, options); });
  return product ? std::make_shared<Stacked>(std::move(product), form.problem.d.batch) : nullptr;
}

}  // namespace

RoutePtr plan_stacked(const Site& site, const Call& form, const Options& options) {
  if (can_stack_batch(form.problem, options)) {
    if (RoutePtr stacked = stacked_route(site, form, options)) return stacked;
  }
  return plan_product(site, form, options);
}

}  // namespace polygemm::core
