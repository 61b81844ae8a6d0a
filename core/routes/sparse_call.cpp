#include "core/routes/sparse_call.hpp"

#include <array>
#include <cmath>
#include <cstddef>
#include <tuple>

#include "core/base/layout.hpp"
#include "core/base/text.hpp"
#include "core/operands/sparsity.hpp"
#include "core/routes/planner.hpp"
#include "core/routes/short_memory.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/unlocking.hpp"
#include "core/select/workspace_layout.hpp"

namespace polygemm::core {
namespace {

Format dense(Format format) {
  format.sparsity = Sparsity::dense;
  return format;
}

/// A or B, with K along its rows.
struct SparseSide {
  const char* role;
  Operand stored;
  Format used;
  Operand fed = stored;  ///< What the kernel's route gets.

  [[nodiscard]] bool is_sparse() const { return stored.format.sparse() || used.sparse(); }
  [[nodiscard]] bool is_copied() const {
    return is_sparse() && !(stored.format.sparse() && fed.format.sparse());
  }

  /// Those of its copy.
  [[nodiscard]] std::array<ConstMatrix*, 2> matrices() {
    if (!is_copied()) return {};
    if (!fed.format.sparse()) return {&fed.values};
    return {&fed.compressed.kept, &fed.compressed.positions};
  }

  [[nodiscard]] std::string step() const {
    if (stored.format.sparse()) return text("expand ", role, ": 2:4 to a dense copy");
    return text("prune ", role, ": to 2:4, ",
                fed.format.sparse() ? "and compress" : "in a dense copy");
  }
};

enum class Compressed : std::uint8_t { a, b, neither };

/// One way to take the product.
class SparseProduct {
 public:
  SparseProduct(const Problem& problem, const Options& options, Compressed compressed)
      : problem_(problem),
        sides_{{{"A", problem.a, a_format_of(problem, options)},
                {"B", transposed(problem.b), b_format_of(problem, options)}}},
        inner_(options) {
    for (std::size_t index = 0; index < sides_.size(); ++index)
      lay_out(sides_.at(index), index == static_cast<std::size_t>(compressed));
    // A sparse operand has nothing more to prune, and the route does any rounding.
    inner_.a_format = dense(sides_[0].used);
    inner_.b_format = dense(sides_[1].used);
    inner_.operands.reset();
  }

  [[nodiscard]] bool fits() const { return bytes_ <= inner_.workspace.bytes; }

  [[nodiscard]] Request request(const Planning& planning) const {
    Problem halved = product();
    halved.a = kept_part(halved.a);
    halved.b = kept_part(halved.b);
    Options options = inner_;
    options.workspace = workspace();
    Request request = planning.request(halved, options);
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

  std::optional<RepeatableLaunch> run(const Planning& planning) {
    const Placement& placement = *planning.placement();
    const Request own = request(planning);
    // Any refusal comes before any work.
    cached_route(placement, own);
    void* const lent = inner_.workspace.data;
    const Allocation pooled(placement, lent == nullptr && problem_.alpha != 0 ? bytes_ : 0);
    if (problem_.alpha != 0) copy(placement, lent != nullptr ? lent : pooled.data());
    auto launch = run_request(placement, product(), own, workspace().data);
    return bytes_ == 0 ? launch : std::nullopt;
  }

  [[nodiscard]] Plan plan(const Planning& planning) const {
    Plan whole = planning.plan(request(planning));
    whole.a_format = sides_[0].used;
    whole.b_format = sides_[1].used;
    whole.workspace_bytes += bytes_;
    whole.predicted_seconds += copying_seconds(planning.target().rates);
    auto place = whole.steps.begin();
    for (const SparseSide& side : sides_) {
      if (side.is_copied()) place = whole.steps.insert(place, side.step()) + 1;
    }
    return whole;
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
    for (const ConstMatrix* matrix : side.matrices())
      bytes_ += matrix != nullptr ? aligned_bytes(span_bytes(*matrix)) : 0;
  }

  void copy(const Placement& placement, void* memory) {
    auto* next = static_cast<std::byte*>(memory);
    for (SparseSide& side : sides_) {
      for (ConstMatrix* matrix : side.matrices()) {
        if (matrix != nullptr)
          matrix->data = std::exchange(next, next + aligned_bytes(span_bytes(*matrix)));
      }
      if (!side.is_copied()) continue;
      const auto& [kept, positions] = side.fed.compressed;
      if (side.fed.format.sparse()) {
        compress(placement, side.stored, {as_output(kept), as_output(positions)});
      } else {
        expand_or_prune(placement, side.stored, as_output(side.fed.values));
      }
    }
  }

  /// What the copies leave.
  [[nodiscard]] Workspace workspace() const {
    return workspace_after(bytes_, inner_.workspace, "the copies of the sparse operands");
  }

  [[nodiscard]] Problem product() const {
    return {problem_.alpha, sides_[0].fed, transposed(sides_[1].fed),
            problem_.beta,  problem_.c,    problem_.d};
  }

  Problem problem_;
  std::array<SparseSide, 2> sides_;
  Options inner_;
  std::size_t bytes_ = 0;
};

/// Of two sparse operands, the one whose rows D's rows follow.
Compressed side_for_a_kernel(const Problem& problem, const Options& options) {
  const bool a = problem.a.format.sparse() || a_format_of(problem, options).sparse();
  const bool b = problem.b.format.sparse() || b_format_of(problem, options).sparse();
  return a && !(b && runs_down_columns(problem.d)) ? Compressed::a : Compressed::b;
}

class Ways {
 public:
  Ways(const Planning& planning, const Problem& problem, const Options& options)
      : compressed(problem, options, side_for_a_kernel(problem, options)),
        expanded(problem, options, Compressed::neither),
        planning_(planning),
        named_(find_kernel(options.kernel)),
        has_blocks_(has_block_scales(problem.a.format) || has_block_scales(problem.b.format)) {}

  SparseProduct compressed;
  SparseProduct expanded;

  [[nodiscard]] bool may_compress() const {
    return (named_ == nullptr || named_->is(KernelKind::sparse)) && !has_blocks_ &&
           compressed.fits();
  }

  [[nodiscard]] bool prefers_compressed() const {
    if (!may_compress()) return false;
    if (named_ != nullptr) return true;
    const double seconds = seconds_of(compressed);
    return std::isfinite(seconds) && (!expanded.fits() || seconds <= seconds_of(expanded));
  }

 private:
  [[nodiscard]] double seconds_of(const SparseProduct& way) const {
    const Candidate route = planning_.route_if_any(way.request(planning_));
    return route.kernel == nullptr
               ? HUGE_VAL
               : route.cost.seconds + way.copying_seconds(planning_.target().rates);
  }

  const Planning& planning_;
  const KernelDescriptor* named_;
  bool has_blocks_;  ///< Stored ones count the dense terms, so they do not fit the kept values.
};

}  // namespace

bool has_sparsity(const Problem& problem, const Options& options) {
  return problem.a.format.sparse() || problem.b.format.sparse() ||
         a_format_of(problem, options).sparse() || b_format_of(problem, options).sparse();
}

std::optional<RepeatableLaunch> run_sparse(const Placement& placement, const Problem& problem,
                                           const Options& options) {
  const Planning planning(placement, options);
  Ways ways(planning, problem, options);
  if (ways.prefers_compressed()) return ways.compressed.run(planning);
  try {
    return ways.expanded.run(planning);
  } catch (const NoWorkspace&) {
    // An operand that is stored compressed needs no copy for a sparse kernel.
    if (!ways.may_compress() || !may_change_route(ways.expanded.request(planning)) ||
        planning.route_if_any(ways.compressed.request(planning)).kernel == nullptr)
      throw;
    return ways.compressed.run(planning);
  }
}

Plan plan_sparse(const Planning& planning, const Problem& problem, const Options& options) {
  const Ways ways(planning, problem, options);
  if (ways.prefers_compressed()) return ways.compressed.plan(planning);
  Plan whole = ways.expanded.plan(planning);
  whole.warnings.emplace_back("the kernel is a dense one, so 2:4 sparsity saves it no time");
  if (!ways.may_compress()) return whole;
  const Request request = ways.compressed.request(planning);
  const std::optional<Request> unlocked = with_all_unlocked(request);
  const Candidate best = unlocked ? planning.route_if_any(*unlocked) : Candidate{};
  const double seconds =
      best.cost.seconds + ways.compressed.copying_seconds(planning.target().rates);
  if (seconds < whole.predicted_seconds) mention_locked(request, best, seconds, whole);
  return whole;
}

std::pair<Problem, Options> as_expanded(const Problem& problem, const Options& options) {
  std::pair result{problem, options};
  auto& [host, own] = result;
  if (problem.a.format.sparse()) {
    own.a_format = a_format_of(problem, options).two_of_four();
    host.a = dense_stand_in(problem.a);
  }
  if (problem.b.format.sparse()) {
    own.b_format = b_format_of(problem, options).two_of_four();
    host.b = transposed(dense_stand_in(transposed(problem.b)));
  }
  return result;
}

void with_host_expansion(const Queue& queue, const Problem& problem, const Options& options,
                         const std::function<void(const Problem&, const Options&)>& run) {
  if (!problem.a.format.sparse() && !problem.b.format.sparse()) return run(problem, options);
  auto [host, own] = as_expanded(problem, options);
  const Placement placement(queue, {});
  const auto bytes_for = [&](const Operand& stored, const Operand& copy) -> std::size_t {
    return stored.format.sparse() && problem.alpha != 0 ? span_bytes(copy.values) : 0;
  };
  const Allocation a(placement, bytes_for(problem.a, host.a));
  const Allocation b(placement, bytes_for(problem.b, host.b));
  if (a.data() != nullptr) {
    host.a.values.data = a.data();
    expand_or_prune(placement, problem.a, as_output(host.a.values));
  }
  if (b.data() != nullptr) {
    host.b.values.data = b.data();
    expand_or_prune(placement, transposed(problem.b), as_output(transposed(host.b.values)));
  }
  run(host, own);
}

}  // namespace polygemm::core
