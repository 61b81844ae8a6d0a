#include "core/routes/folded.hpp"

#include <memory>
#include <utility>

#include "core/base/text.hpp"
#include "core/operands/folding.hpp"
#include "core/routes/product.hpp"

namespace polygemm::core {
namespace {

class Folded final : public Route {
 public:
  Folded(RoutePtr product, std::int64_t batch)
      : Route(product->summary()), product_(std::move(product)), batch_(batch) {}

  void run(const Execution& execution, const Call& call) const override {
    product_->run(execution, {with_batch_folded(call.problem)});
    if (execution.launch != nullptr && *execution.launch) (*execution.launch)->is_folded = true;
  }

  void describe(const Site& site, Plan& plan) const override {
    add_step(plan, {PlanStep::Kind::fold,
                    text("fold: take the ", batch_, " matrices as one, since they share an operand"),
                    'D',
                    {},
                    batch_});
    product_->describe(site, plan);
  }

  [[nodiscard]] RoutePtr with_smaller_blocks() const override {
    RoutePtr smaller = product_->with_smaller_blocks();
    return smaller ? std::make_shared<Folded>(std::move(smaller), batch_) : nullptr;
  }

 private:
  RoutePtr product_;
  std::int64_t batch_;
};

POLYGEMM_OWN_FRAME RoutePtr folded_route(const Site& site, const Call& form,
                                         const Options& options) {
  // One product may be too tall for a kernel, where its parts are not.
  RoutePtr product = unless_refused(
      [&] { return plan_product(site, {with_batch_folded(form.problem)}, options); });
  return product ? std::make_shared<Folded>(std::move(product), form.problem.d.batch) : nullptr;
}

}  // namespace

RoutePtr plan_folded(const Site& site, const Call& form, const Options& options) {
  if (can_fold_batch(form.problem, options)) {
    if (RoutePtr folded = folded_route(site, form, options)) return folded;
  }
  return plan_product(site, form, options);
}

}  // namespace polygemm::core
