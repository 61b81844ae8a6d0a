#include "core/routes/sparse.hpp"

#include <array>
#include <cstddef>
#include <tuple>
#include <utility>

#include "core/base/layout.hpp"
#include "core/base/text.hpp"
#include "core/convert/pruning.hpp"
#include "core/routes/product.hpp"
#include "core/routes/stacked.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/unlocking.hpp"
#include "core/select/workspace_layout.hpp"

namespace polygemm::core {
namespace {

Format dense(Format format) {
  format.sparsity = Sparsity::dense;
  return format;
}

/// A or B, as rows x K.
struct SparseSide {
  char role;
  Operand stored;
  Format used;
  Operand fed = stored;  ///< What the kernel's route gets: the operand itself, or a copy of it.

  [[nodiscard]] bool is_sparse() const { return stored.format.sparse() || used.sparse(); }
  [[nodiscard]] bool is_copied() const {
    return is_sparse() && !(stored.format.sparse() && fed.format.sparse());
  }

  /// The matrices that the copy consists of, which need workspace. The others are null.
  [[nodiscard]] std::array<ConstMatrix*, 2> copies() {
    if (!is_copied()) return {};
    if (!fed.format.sparse()) return {&fed.values};
    return {&fed.compressed.kept, &fed.compressed.positions};
  }

  [[nodiscard]] PlanStep step() const {
    if (stored.format.sparse())
      return {PlanStep::Kind::expand, text("expand ", role, ": 2:4 to a dense copy"), role};
    return {PlanStep::Kind::prune,
            text("prune ", role, ": to 2:4, ",
                 fed.format.sparse() ? "and compress" : "in a dense copy"),
            role};
  }
};

/// The operand that the kernel takes in its 2:4 form.
enum class Compressed : std::uint8_t { a, b, neither };

/// A kernel takes one sparse operand. Of two, it gets the one that lets it write along D's rows.
Compressed side_for_a_kernel(const Problem& problem, const Options& options) {
  const bool a = problem.a.format.sparse() || a_format_of(problem, options).sparse();
  const bool b = problem.b.format.sparse() || b_format_of(problem, options).sparse();
  return a && !(b && runs_down_columns(problem.d)) ? Compressed::a : Compressed::b;
}

/// A problem's operands, and the copies that they need, for one choice of `Compressed`.
class SparseOperands {
 public:
  SparseOperands(const Problem& problem, const std::array<Format, 2>& used, Compressed compressed)
      : sides_{{{'A', problem.a, used[0]}, {'B', transposed(problem.b), used[1]}}},
        multiplies_(problem.alpha != 0) {
    for (std::size_t index = 0; index < sides_.size(); ++index)
      lay_out(sides_.at(index), index == static_cast<std::size_t>(compressed));
  }

  [[nodiscard]] const std::array<SparseSide, 2>& sides() const { return sides_; }
  [[nodiscard]] std::size_t bytes() const { return multiplies_ ? bytes_ : 0; }

  [[nodiscard]] Problem fed_to(Problem problem) const {
    problem.a = sides_[0].fed;
    problem.b = transposed(sides_[1].fed);
    return problem;
  }

  /// The options for the inner product, which has nothing left to prune but may still round.
  [[nodiscard]] Options inner_options(const Options& options) const {
    Options inner = with_less_workspace(options, bytes(), "the copies of the sparse operands");
    inner.a_format = dense(sides_[0].used);
    inner.b_format = dense(sides_[1].used);
    inner.operands.reset();
    return inner;
  }

  /// In a request, a compressed operand appears as its kept values and their positions.
  [[nodiscard]] Request request(const Site& site, const Problem& problem,
                                const Options& options) const {
    Problem halved = fed_to(problem);
    halved.a = kept_part(halved.a);
    halved.b = kept_part(halved.b);
    Request request = request_at(site, halved, inner_options(options));
    for (const auto& [operand, side] : {std::tie(request.a, sides_[0]), {request.b, sides_[1]}}) {
      if (!side.fed.format.sparse()) continue;
      ConstMatrix& positions =
          operand.positions.emplace(without_unused_strides(side.fed.compressed.positions));
      positions.data = alignment_of(positions.data);
    }
    return request;
  }

  [[nodiscard]] double copying_seconds(const Rates& rates) const {
    double seconds = 0;
    for (const SparseSide& side : sides_)
      seconds += side.is_copied() ? pass_seconds(rates, 2 * bytes_of(side.stored.values)) : 0;
    return seconds;
  }

  void copy(const Execution& execution) {
    std::byte* next = execution.workspace;
    for (SparseSide& side : sides_) {
      if (!multiplies_ || !side.is_copied()) continue;
      for (ConstMatrix* matrix : side.copies()) {
        if (matrix != nullptr)
          matrix->data = std::exchange(next, next + aligned_bytes(span_bytes(*matrix)));
      }
      const auto& [kept, positions] = side.fed.compressed;
      if (side.fed.format.sparse()) {
        compress(execution.placement, side.stored, {as_output(kept), as_output(positions)});
      } else {
        expand_or_prune(execution.placement, side.stored, as_output(side.fed.values));
      }
    }
  }

 private:
  void lay_out(SparseSide& side, bool is_compressed) {
    if (!side.is_sparse() || (is_compressed && side.stored.format.sparse())) return;
    const Element element = side.stored.format.element;
    if (size_bytes(element) == 0 || is_complex(element)) {
      throw_unsupported(
          side.role, " is ", to_string(side.stored.format), ", but only real elements of a ",
          "byte or more are pruned on the way in; quantise it to ", to_string(side.used));
    }
    side.fed = dense_stand_in(side.stored);
    if (is_compressed) {
      const auto [kept, positions] = compressed_layout(side.fed.values);
      side.fed.compressed = {kept, positions};
      side.fed.format = side.fed.format.two_of_four();
    }
    for (const ConstMatrix* matrix : side.copies())
      bytes_ += matrix != nullptr ? aligned_bytes(span_bytes(*matrix)) : 0;
  }

  std::array<SparseSide, 2> sides_;
  bool multiplies_;
  std::size_t bytes_ = 0;
};

/// Everything about a sparse call's plan except the route of its inner product.
struct SparseWay {
  SparseOperands operands;
  Compressed compressed;
  double copying_seconds;
  /// If no sparse kernel was chosen, the request that one would have had and the time of its
  /// copies. The plan uses this to mention a locked kernel.
  std::optional<std::pair<Request, double>> passed_over{};

  [[nodiscard]] Summary with(Summary product) const {
    product.workspace_bytes += operands.bytes();
    product.seconds += copying_seconds;
    return product;
  }
};

class Sparse final : public Route {
 public:
  Sparse(SparseWay way, RoutePtr product)
      : Route(way.with(product->summary())), way_(std::move(way)), product_(std::move(product)) {}

  void run(const Execution& execution, const Call& call) const override {
    const auto& [a, b] = way_.operands.sides();
    SparseOperands operands(call.problem, {a.used, b.used}, way_.compressed);
    operands.copy(execution);
    product_->run(operands.bytes() == 0 ? execution : execution.after(operands.bytes()),
                  {operands.fed_to(call.problem)});
  }

  void describe(const Site& site, Plan& plan) const override {
    const auto& sides = way_.operands.sides();
    for (const SparseSide& side : sides) {
      if (side.is_copied()) add_step(plan, side.step());
    }
    product_->describe(site, plan);
    plan.a_format = sides[0].used;
    plan.b_format = sides[1].used;
    if (way_.compressed != Compressed::neither) return;
    plan.warnings.emplace_back("the kernel is a dense one, so 2:4 sparsity saves it no time");
    if (!way_.passed_over) return;
    const auto& [request, copying_seconds] = *way_.passed_over;
    const KernelRoutePtr best = route_after_selftest(site, request);
    const double speed = best ? summary().seconds / (best->summary().seconds + copying_seconds) : 0;
    if (speed > 1) mention_locked(request, *best->summary().kernel, speed, plan);
  }

  [[nodiscard]] RoutePtr with_smaller_blocks() const override {
    RoutePtr smaller = product_->with_smaller_blocks();
    return smaller ? std::make_shared<Sparse>(way_, std::move(smaller)) : nullptr;
  }

 private:
  SparseWay way_;
  RoutePtr product_;
};

POLYGEMM_OWN_FRAME RoutePtr sparse_route(const Site& site, const Call& form,
                                         const Options& options) {
  const Problem& problem = form.problem;
  const auto way_of = [&](Compressed compressed) {
    const SparseOperands operands(
        problem, {a_format_of(problem, options), b_format_of(problem, options)}, compressed);
    return SparseWay{operands, compressed, operands.copying_seconds(site.target.rates)};
  };
  const SparseWay compressed = way_of(side_for_a_kernel(problem, options));
  SparseWay expanded = way_of(Compressed::neither);
  const auto fits = [&](const SparseWay& way) {
    return way.operands.bytes() <= options.workspace.bytes;
  };
  const auto route_if_any = [&](const SparseWay& way) -> RoutePtr {
    RoutePtr product = product_if_any(site, way.operands.request(site, problem, options), problem);
    return product ? std::make_shared<Sparse>(way, std::move(product)) : nullptr;
  };

  const KernelDescriptor* const named = find_kernel(options.kernel);
  // Stored block scales are indexed by dense terms, so they do not match the kept values.
  const bool has_blocks = has_block_scales(problem.a.format) || has_block_scales(problem.b.format);
  if ((named == nullptr || named->is(KernelKind::sparse)) && !has_blocks && fits(compressed)) {
    const Request request = compressed.operands.request(site, problem, options);
    if (named != nullptr)
      return std::make_shared<Sparse>(compressed, product_for(site, request, problem));
    expanded.passed_over.emplace(request, compressed.copying_seconds);
    if (const RoutePtr by_kernel = route_if_any(compressed)) {
      // A compressed copy is half as large as a dense one, so it wins when memory is short.
      const RoutePtr by_copy =
          fits(expanded) && site.scarcity == Scarcity::none ? route_if_any(expanded) : nullptr;
      return by_copy && by_copy->summary().seconds < by_kernel->summary().seconds ? by_copy
                                                                                  : by_kernel;
    }
  }
  return std::make_shared<Sparse>(expanded, plan_product(site, {expanded.operands.fed_to(problem)},
                                                         expanded.operands.inner_options(options)));
}

}  // namespace

RoutePtr plan_sparse(const Site& site, const Call& form, const Options& options) {
  if (!has_sparsity(form.problem, options)) return plan_stacked(site, form, options);
  return sparse_route(site, form, options);
}

}  // namespace polygemm::core
