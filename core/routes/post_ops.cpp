#include "core/routes/post_ops.hpp"

#include <optional>
#include <utility>

#include "core/base/layout.hpp"
#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/convert/conversion.hpp"
#include "core/operands/stacking.hpp"
#include "core/routes/chains.hpp"
#include "core/routes/offload/offload.hpp"
#include "core/routes/product.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/workspace_layout.hpp"

namespace polygemm::core {
namespace {

/// Where the product is written, and how the post-ops are applied to it.
struct PostOpsPlan {
  Matrix sums;           ///< The product's layout, without a pointer.
  bool is_in_d = false;  ///< The product goes straight to D.
  bool is_fused = false;
  bool is_split = false;  ///< What fuses them is the split-K reduction.
  bool has_pass = false;
  std::optional<Format> quantized_format;
  /// What the post-ops add to the summary of the product.
  Activation activation = Activation::none;
  Element precision = Element::f32;
  Element output = Element::f32;
  double seconds = 0;

  [[nodiscard]] std::size_t bytes() const { return is_in_d ? 0 : aligned_bytes(span_bytes(sums)); }

  [[nodiscard]] Summary with(Summary product) const {
    product.workspace_bytes += bytes();
    product.seconds += seconds;
    product.bound = bound_after_epilogue(product.bound, activation, precision, output);
    return product;
  }
};

/// The product alone, which goes to `sums` unless it `is_in_d`. It adds C unless a pass does.
Call product_of(const Call& call, const PostOpsPlan& post_ops, const Matrix& sums) {
  const Problem& whole = call.problem;
  if (post_ops.is_in_d) return {whole};
  if (post_ops.is_fused) return {{whole.alpha, whole.a, whole.b, whole.beta, whole.c, sums}};
  Call product{.problem = {whole.alpha, whole.a, whole.b, 0, {}, sums},
               .is_resident = call.is_resident};
  // C and D come last in this array, and the sums of an offloaded call are on the host.
  std::fill(product.is_resident.end() - 2, product.is_resident.end(), false);
  return product;
}

class PostOps final : public Route {
 public:
  PostOps(const PostOpsPlan& post_ops, RoutePtr product)
      : Route(post_ops.with(product->summary())),
        post_ops_(post_ops),
        product_(std::move(product)) {}

  void run(const Execution& execution, const Call& call) const override {
    Matrix sums = post_ops_.is_in_d ? call.problem.d : post_ops_.sums;
    if (!post_ops_.is_in_d) sums.data = execution.workspace;
    std::optional<CheckedConversion> conversion;
    if (call.quantized != nullptr)
      conversion.emplace(sums, call.quantized->d, call.quantized->options)
          .require_reachable(execution.placement);

    const FusedPostOps fused = fused_post_ops_of(call.epilogue, post_ops_.precision);
    Call product = product_of(call, post_ops_, sums);
    if (post_ops_.is_fused) {
      product.problem.fused_post_ops = &fused;
      start_amax(execution, call);
    }
    try {
      // An empty D needs no operands, which may then have no address.
      if (!is_empty(sums)) product_->run(execution.after(post_ops_.bytes()), product);
    } catch (const Interrupted& error) {
      // The offload was writing the sums, so D is untouched and the error is an ordinary one.
      throw Error(error.code(), error.what());
    }
    if (!post_ops_.is_fused) start_amax(execution, call);
    if (post_ops_.has_pass && !is_empty(sums)) execution.run(pass_of(call, sums));
    if (conversion) conversion->run(execution.placement);
  }

  void describe(const Site& site, Plan& plan) const override {
    using Kind = PlanStep::Kind;
    product_->describe(site, plan);
    const Element sums = post_ops_.sums.element;
    if (post_ops_.is_fused) {
      add_step(plan, {Kind::post_ops,
                      text("epilogue: fused into the ",
                           post_ops_.is_split ? "split-K reduction" : "multiply"),
                      'D',
                      {},
                      0});
    }
    if (post_ops_.has_pass) {
      add_step(plan, {Kind::post_ops,
                      text("epilogue: one pass over the ", name(sums), " product",
                           post_ops_.is_in_d ? " in D" : " in workspace"),
                      'D', sums});
    }
    if (const std::optional<Format>& format = post_ops_.quantized_format) {
      add_step(plan, {Kind::quantize,
                      text("quantize D: round ", name(sums), " to ", to_string(*format),
                           ", which the bound leaves out"),
                      'D', format->element});
    }
  }

  [[nodiscard]] RoutePtr with_smaller_blocks() const override {
    RoutePtr smaller = product_->with_smaller_blocks();
    return smaller ? std::make_shared<PostOps>(post_ops_, std::move(smaller)) : nullptr;
  }

 private:
  [[nodiscard]] PostOpsStep pass_of(const Call& call, const Matrix& sums) const {
    const Problem& problem = call.problem;
    const EpilogueOptions& epilogue = call.epilogue;
    const auto factor = [](const std::optional<ConstVector>& vector) {
      return without_unused_strides(column_of(vector));
    };
    PostOpsStep step{.terms = {},
                     .d = post_ops_.quantized_format ? sums : problem.d,
                     .activation = epilogue.activation,
                     .is_in_double = sums.element == Element::f64,
                     .amax = epilogue.amax};
    auto& [row_bias, col_bias, c, product] = step.terms;
    if (epilogue.row_bias) row_bias = {broadcast(column_of(epilogue.row_bias), sums), 1};
    if (epilogue.col_bias)
      col_bias = {broadcast(transposed(column_of(epilogue.col_bias)), sums), 1};
    if (!post_ops_.is_in_d && problem.beta != 0)
      c = {broadcast(problem.c, sums), problem.beta, factor(epilogue.beta)};
    product = {sums, 1, factor(epilogue.alpha)};
    if (!runs_down_columns(problem.d)) return step;
    step.d = transposed(step.d);
    for (PostOpsStep::Term& term : step.terms) term.values = transposed(term.values);
    return step;
  }

  PostOpsPlan post_ops_;
  RoutePtr product_;
};

RoutePtr post_ops_after(RoutePtr product, PostOpsPlan post_ops, const Site& site,
                        const Call& form) {
  const Matrix& d = form.problem.d;
  if (post_ops.is_in_d) post_ops.sums.element = d.element;
  post_ops.has_pass =
      !post_ops.is_fused && (form.epilogue != EpilogueOptions{} || form.problem.beta != 0);
  post_ops.output = component_of(post_ops.quantized_format ? post_ops.sums.element : d.element);
  // The host applies the post-ops of an offloaded product.
  const Rates& rates = site.is_offloaded ? catalogue().front().rates : site.target.rates;
  const double sums_bytes = bytes_of(post_ops.sums);
  if (post_ops.has_pass)
    post_ops.seconds +=
        pass_seconds(rates, sums_bytes + (post_ops.quantized_format ? sums_bytes : bytes_of(d)));
  if (post_ops.quantized_format) post_ops.seconds += pass_seconds(rates, sums_bytes + bytes_of(d));
  return std::make_shared<PostOps>(post_ops, std::move(product));
}

/// The product that fuses `post_ops`, or null. The vendor's library fuses nothing, so it is charged
/// for the pass.
ProductPtr fusing_product(const Site& site, const Problem& problem, const Options& options,
                          const FusedPostOps& post_ops) {
  if (!post_ops.is_used() || site.is_the_host() || site.is_offloaded || is_empty(problem.d) ||
      has_sparsity(problem, options) || can_stack_batch(problem, options))
    return nullptr;
  Request request = request_at(site, problem, options);
  ProductPtr product = product_if_any(site, request, problem);
  if (product && product->summary().kernel->is(KernelKind::vendor)) {
    const double unfused_seconds =
        product->summary().seconds +
        pass_seconds(site.target.rates,
                     bytes_of(accumulators_of(problem, options)) + bytes_of(problem.d));
    request.allows_vendor = false;
    product = product_if_any(site, request, problem);
    if (product && product->summary().seconds > unfused_seconds) return nullptr;
  }
  return product && product->can_fuse(post_ops, problem) ? product : nullptr;
}

/// The options for the product. The workspace limit of an offloaded call applies to the GPU, and
/// its sums are on the host.
Options options_of_product(const Site& site, const Options& options, const PostOpsPlan& post_ops) {
  return with_less_workspace(options, site.is_offloaded ? 0 : post_ops.bytes(),
                             "the product's sums");
}

POLYGEMM_OWN_FRAME RoutePtr fused_route(const Site& site, const Call& form, const Options& options,
                                        PostOpsPlan post_ops) {
  post_ops.is_fused = true;
  post_ops.is_in_d = !form.quantized_format;
  if (!post_ops.is_in_d && site.scarcity == Scarcity::no_workspace) return nullptr;
  const ProductPtr product = fusing_product(site, product_of(form, post_ops, post_ops.sums).problem,
                                            options_of_product(site, options, post_ops),
                                            fused_post_ops_of(form.epilogue, post_ops.precision));
  if (!product) return nullptr;
  post_ops.is_split = product->candidate().splits > 1;
  return post_ops_after(product, post_ops, site, form);
}

POLYGEMM_OWN_FRAME RoutePtr post_ops_route(const Site& site, const Call& form,
                                           const Options& options) {
  const Problem& problem = form.problem;
  const Matrix sums = accumulators_of(problem, options);
  PostOpsPlan post_ops{.sums = sums,
                       .quantized_format = form.quantized_format,
                       .activation = form.epilogue.activation,
                       .precision = component_of(sums.element)};
  if (RoutePtr fused = fused_route(site, form, options, post_ops)) return fused;
  // An offloaded product that fails has written some of its output, which must then not be D.
  post_ops.is_in_d = !form.quantized_format && !site.is_offloaded &&
                     problem.d.element == sums.element && !form.epilogue.alpha &&
                     !form.epilogue.beta;
  if (!post_ops.is_in_d && site.scarcity == Scarcity::no_workspace)
    return plan_chains(request_at(site, problem, options), form);
  return post_ops_after(plan_offload(site, product_of(form, post_ops, sums),
                                     options_of_product(site, options, post_ops)),
                        post_ops, site, form);
}

}  // namespace

RoutePtr plan_post_ops(const Site& site, const Call& form, const Options& options) {
  if (!form.has_post_ops()) return plan_offload(site, form, options);
  return post_ops_route(site, form, options);
}

}  // namespace polygemm::core
