#include "core/routes/epilogue_call.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "core/base/layout.hpp"
#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/convert/conversion.hpp"
#include "core/operands/validation.hpp"
#include "core/routes/execute.hpp"
#include "core/routes/product.hpp"
#include "core/routes/short_memory.hpp"
#include "core/routes/sparse_call.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/workspace_layout.hpp"
#include "core/steps/fused_post_ops.hpp"

namespace polygemm::core {
namespace {

/// One of the epilogue's vectors as a column, which is empty if the call has none.
struct Column {
  const char* role;
  ConstMatrix values;
};

Column checked_column(const char* role, const std::optional<ConstVector>& vector, std::int64_t size,
                      const ConstMatrix& d) {
  if (!vector) return {role, {}};
  const ConstMatrix values{vector->data,  vector->element,     vector->size, 1, vector->stride, 0,
                           vector->batch, vector->batch_stride};
  validate_matrix(role, values);
  if (vector->size != size || (vector->batch != 1 && vector->batch != d.batch)) {
    throw_invalid_argument(role, " has ", vector->size, " numbers in a batch of ", vector->batch,
                           ", but D is ", shape_of(d), ", so it needs ", size,
                           ", for each matrix or for all");
  }
  const Element element = is_complex(d.element) ? component_of(vector->element) : vector->element;
  if (std::ranges::count(std::array{Element::f64, Element::f32, Element::f16, Element::bf16},
                         element) == 0) {
    throw_unsupported(role, " is ", name(vector->element),
                      "; it must be f64, f32, f16 or bf16, or complex if D is");
  }
  return {role, without_unused_strides(values)};
}

Element element_of_sums(const Problem& problem, const Options& options) {
  const bool is_double =
      std::ranges::any_of(std::array{a_format_of(problem, options).element,
                                     b_format_of(problem, options).element, problem.d.element},
                          [](Element element) { return component_of(element) == Element::f64; });
  if (is_complex(problem.d.element)) return is_double ? Element::c64 : Element::c32;
  return is_double ? Element::f64 : Element::f32;
}

class EpilogueCall {
 public:
  /// Checks the description.
  EpilogueCall(const Problem& problem, const QuantizedOutput* quantized, const Options& options,
               const Planning& planning)
      : problem_(problem),
        quantized_(quantized),
        epilogue_(options.epilogue),
        inner_(options),
        alpha_(checked_column("the alpha in memory", epilogue_.alpha, 1, problem.d)),
        beta_(checked_column("the beta in memory", epilogue_.beta, 1, problem.d)),
        row_bias_(checked_column("the row bias", epilogue_.row_bias, problem.d.rows, problem.d)),
        col_bias_(checked_column("the column bias", epilogue_.col_bias, problem.d.cols, problem.d)),
        sums_(problem.d) {
    inner_.epilogue = {};
    validate_matrix("D", problem.d);
    const Element wide = element_of_sums(problem, options);
    sums_ = aligned_like(problem.d, wide);
    validate();
    const bool may_fuse = wide == Element::f32 && !planning.is_offloaded() && is_simple();
    is_fused_ = may_fuse && quantized == nullptr && has_fusing_route(problem, planning);
    // A staged product that fails has written some of its output, which must then not be D.
    is_in_d_ = is_fused_ || (quantized == nullptr && problem.d.element == wide &&
                             !epilogue_.alpha && !epilogue_.beta && !planning.is_offloaded());
    if (is_in_d_) sums_ = problem.d;
    if (is_in_d_ || planning.is_offloaded()) return;
    share_ = static_cast<std::size_t>(span_bytes(sums_));
    inner_.workspace = workspace_after(share_, options.workspace, "the product's sums");
    is_fused_ = may_fuse && quantized != nullptr && has_fusing_route(product(), planning);
  }

  void run(const Queue& queue, const Placement& placement, const Workspace& workspace) {
    if (epilogue_.beta && problem_.beta == 0)
      throw_invalid_argument(
          "the beta in memory multiplies the call's, which is zero; pass a beta of one");
    check_memory(placement, workspace);
    const bool is_lent = workspace.data != nullptr && share_ > 0;
    std::optional<Allocation> pooled;
    try {
      pooled.emplace(placement, is_in_d_ || is_lent ? 0 : span_bytes(sums_));
    } catch (const NoWorkspace&) {
      if (run_without_sums(placement)) return;
      throw;
    }
    if (!is_in_d_) sums_.data = is_lent ? workspace.data : pooled->data();
    std::optional<CheckedConversion> conversion;
    if (quantized_ != nullptr)
      conversion.emplace(sums_, quantized_->d, quantized_->options).require_reachable(placement);
    const FusedPostOps fusion{spread_bias(), epilogue_.activation, epilogue_.amax};
    Problem inner = product();
    if (is_fused_) inner.fusion = &fusion;
    try {
      run_product(queue, inner, inner_);
    } catch (const Interrupted& error) {
      throw Error(error.code(), error.what());
    }
    const Backend& backend = placement.backend();
    if (epilogue_.amax != nullptr && !is_fused_)
      backend.run(FillStep{amax(), 0}, placement.queue());
    if (needs_pass() && !is_empty(sums_)) backend.run(step(), placement.queue());
    if (conversion) conversion->run(placement);
  }

  [[nodiscard]] Plan plan(const Queue& queue, const Target& target) const {
    Plan whole = plan_product(queue, product(), inner_);
    whole.workspace_bytes += aligned_bytes(share_);
    const Matrix finished = quantized_ != nullptr ? sums_ : problem_.d;
    if (is_fused_) whole.steps.emplace_back("epilogue: fused into the multiply");
    if (needs_pass()) {
      whole.steps.push_back(text("epilogue: one pass over the ", name(sums_.element), " product",
                                 is_in_d_ ? " in D" : " in workspace"));
      whole.predicted_seconds += pass_seconds(target.rates, bytes_of(sums_) + bytes_of(finished));
    }
    whole.error_bound = bound_after_epilogue(whole.error_bound, epilogue_.activation,
                                             component_of(element_of_sums(problem_, inner_)),
                                             component_of(finished.element));
    if (quantized_ == nullptr) return whole;
    whole.steps.push_back(text("quantize D: round ", name(sums_.element), " to ",
                               to_string(quantized_->d.format), ", which the bound leaves out"));
    whole.predicted_seconds += pass_seconds(target.rates, bytes_of(sums_) + bytes_of(problem_.d));
    return whole;
  }

 private:
  /// Chains finish each element as they go. Returns false, having done nothing, if they cannot.
  [[nodiscard]] bool run_without_sums(const Placement& placement) const {
    if (quantized_ != nullptr || is_complex(problem_.d.element) || has_sparsity(problem_, inner_))
      return false;
    placement.require_reachable(problem_, {});
    const ChainsStep::PostOps post_ops{
        {spread(row_bias_.values), spread(transposed(col_bias_.values))},
        {alpha_.values, beta_.values},
        epilogue_.activation,
        epilogue_.amax,
        true};
    return execute_in_chains(placement, problem_, placed_request(placement, problem_, inner_),
                             post_ops);
  }

  void validate() const {
    const Element output = problem_.d.element;
    if (output == Element::i32)
      throw_unsupported(
          "D is i32, which takes no epilogue and no quantising; use a floating-point output");
    if (epilogue_.activation > Activation::silu)
      throw_invalid_argument("there is no activation ", static_cast<int>(epilogue_.activation));
    if (is_complex(output) &&
        (epilogue_.activation != Activation::none || epilogue_.amax != nullptr))
      throw_unsupported("D is ", name(output),
                        ", and complex numbers take no activation and have no amax");
    validate_matrix("the amax", amax());
    Problem judged = problem_;
    if (quantized_ != nullptr) {
      const MutableOperand& d = quantized_->d;
      if (is_complex(output))
        throw_unsupported("D is ", name(output),
                          ", which cannot be quantised; pass it as a matrix");
      require_dense("D", d.format);
      validate_operand("D", d, d.k_axis == KAxis::by_role ? KAxis::along_rows : d.k_axis);
      judged.d = sums_;
    }
    validate_description(judged, inner_);
  }

  void check_memory(const Placement& placement, const Workspace& workspace) const {
    const auto named = [](const Column& column) { return Named{column.role, column.values}; };
    const bool is_read = !is_empty(problem_.d);
    const Named d{"D", quantized_ != nullptr ? quantized_->d : MutableOperand(problem_.d)};
    const Named a{"A", is_read && problem_.alpha != 0 ? problem_.a : Operand{}};
    const Named b{"B", is_read && problem_.alpha != 0 ? problem_.b : Operand{}};
    const Named c{"C", is_read && problem_.beta != 0 ? problem_.c : ConstMatrix{}};
    const Named largest{"the amax", amax()};
    const Named lent{"the workspace", checked_workspace(workspace)};
    if (is_read) validate_memory(problem_, workspace);
    require_apart(largest, {a, b, c, d, lent});
    if (quantized_ != nullptr) require_apart(d, {a, b, c, lent});
    for (const Named& vector : {named(alpha_), named(beta_), named(row_bias_), named(col_bias_)}) {
      require_present({vector});
      for (const Named* written : {&d, &largest, &lent}) require_apart(*written, {vector});
      placement.require_reachable(vector.role, vector.operand);
    }
    for (const Named* used : {&c, &d, &largest, &lent})
      placement.require_reachable(used->role, used->operand);
  }

  [[nodiscard]] Matrix amax() const {
    return row_major(epilogue_.amax, epilogue_.amax != nullptr ? 1 : 0, 1);
  }

  [[nodiscard]] bool needs_pass() const {
    return !is_fused_ && (epilogue_ != EpilogueOptions{} || problem_.beta != 0);
  }

  /// Whether a `FusedPostOps` can say it all.
  [[nodiscard]] bool is_simple() const {
    return epilogue_ != EpilogueOptions{} && !epilogue_.alpha && !epilogue_.beta &&
           !(epilogue_.row_bias && epilogue_.col_bias) && problem_.alpha != 0 &&
           problem_.beta == 0 && !is_empty(problem_.d) && !has_sparsity(problem_, inner_) &&
           spread_bias().element != Element::f64;
  }

  [[nodiscard]] bool has_fusing_route(const Problem& problem, const Planning& planning) const {
    Request request = planning.request(problem);
    request.workspace_limit_bytes = inner_.workspace.bytes;
    return takes_a_fusion(request, planning.route_if_any(request), problem.alpha.real);
  }

  [[nodiscard]] ConstMatrix spread(ConstMatrix values) const {
    values = without_unused_strides(values);
    values.rows = sums_.rows;
    values.cols = sums_.cols;
    return values;
  }

  /// Of a call that has no more than one.
  [[nodiscard]] ConstMatrix spread_bias() const {
    return spread(epilogue_.col_bias ? transposed(col_bias_.values) : row_bias_.values);
  }

  /// In D, it takes C with it.
  [[nodiscard]] Problem product() const {
    if (is_in_d_) return problem_;
    return {problem_.alpha, problem_.a, problem_.b, 0, {}, sums_};
  }

  [[nodiscard]] PostOpsStep step() const {
    PostOpsStep step{.terms = {},
                     .d = quantized_ != nullptr ? sums_ : problem_.d,
                     .activation = epilogue_.activation,
                     .is_in_double = sums_.element == Element::f64,
                     .amax = epilogue_.amax};
    auto& [rows, cols, c, sums] = step.terms;
    if (epilogue_.row_bias) rows = {spread(row_bias_.values), 1};
    if (epilogue_.col_bias) cols = {spread(transposed(col_bias_.values)), 1};
    if (!is_in_d_ && problem_.beta != 0) c = {spread(problem_.c), problem_.beta, beta_.values};
    sums = {sums_, 1, alpha_.values};
    if (!runs_down_columns(problem_.d)) return step;
    step.d = transposed(step.d);
    for (PostOpsStep::Term& term : step.terms) term.values = transposed(term.values);
    return step;
  }

  const Problem& problem_;
  const QuantizedOutput* quantized_;
  const EpilogueOptions& epilogue_;
  Options inner_;
  Column alpha_;
  Column beta_;
  Column row_bias_;
  Column col_bias_;
  Matrix sums_;
  bool is_in_d_ = false;
  bool is_fused_ = false;
  std::size_t share_ = 0;  ///< Of the call's workspace, in bytes, that the sums take.
};

}  // namespace

void run_with_epilogue(const Queue& queue, const Problem& problem, const QuantizedOutput* quantized,
                       const Options& options) {
  const Placement placement(queue, options);
  const Planning planning(placement, options);
  EpilogueCall call(problem, quantized, options, planning);
  if (planning.is_offloaded()) return call.run(queue, Placement(queue, {}), options.workspace);
  call.run(queue, placement, options.workspace);
}

Plan plan_with_epilogue(const Queue& queue, const Problem& problem,
                        const QuantizedOutput* quantized, const Options& options) {
  const Planning planning(queue, options);
  return EpilogueCall(problem, quantized, options, planning)
      .plan(queue, planning.is_offloaded() ? Placement(queue, {}).target() : planning.target());
}

}  // namespace polygemm::core
