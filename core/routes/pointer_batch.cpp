#include "core/routes/pointer_batch.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "core/base/layout.hpp"
#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/routes/list_kernel.hpp"
#include "core/routes/part_routes.hpp"
#include "core/routes/post_ops.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/workspace_layout.hpp"

namespace polygemm::core {
namespace {

/// The matrices of A, B or C, for a `side` of 0, 1 or 2.
ConstMatrix matrices_of_side(const Call& call, std::size_t side) {
  return std::array<ConstMatrix, 3>{call.problem.a.values, call.problem.b.values, call.problem.d}
      .at(side);
}

/// Whether B lists the transposes of A's matrices.
bool has_b_in_a(const Call& form) {
  const auto& [a, b, c] = form.lists;
  return a && *a != nullptr && a == b && form.problem.a.values == transposed(form.problem.b.values);
}

/// Strided copies of the operands that are given by pointers, for `count` products at a time.
class StridedCopies {
 public:
  StridedCopies(const Call& form, std::int64_t count)
      : count_(count), is_b_in_a_(has_b_in_a(form)) {
    for (std::size_t side = 0; side < copies_.size(); ++side) {
      if (!form.lists.at(side)) continue;
      const ConstMatrix matrices = matrices_of_side(form, side);
      Region& copy = copies_.at(side);
      if (side == 1 && is_b_in_a_) {
        copy = {transposed(copies_[0].matrix), 0};
        continue;
      }
      copy = {aligned_like(matrices.batched(count, 0), matrices.element), bytes_};
      bytes_ += aligned_bytes(span_bytes(copy.matrix));
    }
  }

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  [[nodiscard]] double seconds(const Call& form, const Rates& rates) const {
    double sum = 0;
    for (std::size_t side = 0; side < copies_.size(); ++side)
      sum += form.lists.at(side) ? pass_seconds(rates, 2 * bytes_of(copies_.at(side).matrix)) : 0;
    return sum;
  }

  /// The strided call for the products from number `first` on.
  [[nodiscard]] Call part_of(const Call& call, std::int64_t first, std::byte* workspace) const {
    const std::int64_t count = std::min(count_, call.problem.d.batch - first);
    const auto matrices = [&](std::size_t side) -> ConstMatrix {
      if (call.lists.at(side)) return copy_of(side, count, workspace);
      ConstMatrix strided = matrices_of_side(call, side);
      if (strided.batch == 1) return strided;
      const std::int64_t bits = first * strided.batch_stride * size_bits(strided.element);
      if (strided.data != nullptr)
        strided.data = static_cast<const std::byte*>(strided.data) + bits / 8;
      strided.batch = count;
      return strided;
    };
    const ConstMatrix c = matrices(2);
    Problem part{call.problem.alpha, matrices(0), matrices(1), call.problem.beta, c, as_output(c)};
    part.a.is_conjugated = call.problem.a.is_conjugated;
    part.b.is_conjugated = call.problem.b.is_conjugated;
    return {.problem = part,
            .epilogue = epilogue_of_part(call.epilogue, first, count),
            .continues_amax = first > 0};
  }

  void copy(const Execution& execution, const Call& call, std::size_t side, std::int64_t first,
            bool writes_list) const {
    const ConstMatrix each = matrices_of_side(call, side).batched(1, 0);
    const PointerList& list = call.lists.at(side);
    if (!list || is_empty(each) || (side == 1 && is_b_in_a_)) return;
    const Matrix strided =
        copy_of(side, std::min(count_, call.problem.d.batch - first), execution.workspace);
    const bool turns = runs_down_columns(each);
    execution.run(PointerBatchCopyStep{*list + first, turns ? transposed(each) : each,
                                       turns ? transposed(strided) : strided, writes_list});
  }

 private:
  [[nodiscard]] Matrix copy_of(std::size_t side, std::int64_t count, std::byte* workspace) const {
    const Region& region = copies_.at(side);
    Matrix copy = region.matrix.batched(count, region.matrix.batch_stride);
    if (workspace != nullptr) copy.data = workspace + region.offset_bytes;
    return copy;
  }

  std::int64_t count_;
  /// One copy then serves both, which also lets the product see that it is symmetric.
  bool is_b_in_a_;
  std::array<Region, 3> copies_{};
  std::size_t bytes_ = 0;
};

class PointerBatch final : public Route {
 public:
  /// `part_count` need not be whole, since the last part may be short.
  PointerBatch(const StridedCopies& copies, PartRoutes parts, double copying_seconds,
               double part_count)
      : Route(summary_with(copies, parts.summary(), copying_seconds, part_count)),
        copies_(copies),
        parts_(std::move(parts)),
        copying_seconds_(copying_seconds),
        part_count_(part_count) {}

  void run(const Execution& execution, const Call& call) const override {
    const Problem& problem = call.problem;
    for (std::int64_t first = 0; first < problem.d.batch; first += copies_.count()) {
      for (std::size_t side = 0; side < call.lists.size(); ++side) {
        if ((side < 2 ? problem.alpha : problem.beta) != 0)
          copies_.copy(execution, call, side, first, false);
      }
      const Call part = copies_.part_of(call, first, execution.workspace);
      parts_.route_of(part).run(execution.after(copies_.bytes()), part);
      copies_.copy(execution, call, 2, first, true);
    }
  }

  void describe(const Site& site, Plan& plan) const override {
    add_step(plan, {PlanStep::Kind::gather,
                    text("copy: the listed matrices to a strided batch and back, ", copies_.count(),
                         " at a time"),
                    0,
                    {},
                    copies_.count()});
    parts_.first().describe(site, plan);
  }

  [[nodiscard]] RoutePtr with_smaller_blocks() const override {
    std::optional<PartRoutes> smaller = parts_.with_smaller_blocks();
    if (!smaller) return nullptr;
    return std::make_shared<PointerBatch>(copies_, std::move(*smaller), copying_seconds_,
                                          part_count_);
  }

 private:
  static Summary summary_with(const StridedCopies& copies, Summary parts, double copying_seconds,
                              double part_count) {
    parts.workspace_bytes += copies.bytes();
    parts.seconds = (parts.seconds + copying_seconds) * part_count;
    return parts;
  }

  StridedCopies copies_;
  PartRoutes parts_;
  double copying_seconds_;
  double part_count_;
};

RoutePtr plan_by_copies(const Site& site, const Call& form, const Options& options) {
  // The copies take at most half of the limit, since the product may need workspace too.
  constexpr std::size_t most_bytes = 256 << 20;
  const std::size_t room = std::min(options.workspace.bytes / 2, most_bytes);
  const std::int64_t count = form.problem.d.batch;
  const auto fitting =
      static_cast<std::int64_t>(room / std::max<std::size_t>(StridedCopies(form, 1).bytes(), 1));
  const StridedCopies copies(form, std::clamp<std::int64_t>(fitting, 1, count));
  const Options inner =
      with_less_workspace(options, copies.bytes(), "the copies of listed matrices");

  // The alignment of a part's strided matrices repeats after this many parts.
  constexpr std::int64_t period = 32;
  const std::int64_t last = (count - 1) / copies.count();
  PartRoutes parts;
  for (std::int64_t part = 0; part < std::min(last, period); ++part)
    parts.add(site, copies.part_of(form, part * copies.count(), nullptr), inner, plan_post_ops);
  parts.add(site, copies.part_of(form, last * copies.count(), nullptr), inner, plan_post_ops);
  return std::make_shared<PointerBatch>(
      copies, std::move(parts), copies.seconds(form, site.target.rates),
      static_cast<double>(count) / static_cast<double>(copies.count()));
}

POLYGEMM_OWN_FRAME RoutePtr pointer_batch_route(const Site& site, const Call& form,
                                                const Options& options) {
  require_not_offloaded(site);
  const Problem& problem = form.problem;
  if (is_empty(problem.d)) return plan_post_ops(site, {problem, form.epilogue}, options);
  // A complex kernel's own result is not exactly symmetric, and only a strided one can be mirrored.
  const bool is_mirrored = is_complex(problem.d.element) && has_b_in_a(form);
  const bool may_read_in_place = !site.is_the_host() && !form.has_post_ops() &&
                                 !has_sparsity(problem, options) && !is_mirrored;
  const ProductPtr in_place =
      may_read_in_place ? product_if_any(site, list_request(site, problem, options), problem)
                        : nullptr;
  if (!in_place) return plan_by_copies(site, form, options);
  const bool has_choice = options.kernel.empty() && site.scarcity == Scarcity::none;
  RoutePtr by_copies =
      has_choice ? unless_refused([&] { return plan_by_copies(site, form, options); }) : nullptr;
  if (by_copies && by_copies->summary().seconds < in_place->summary().seconds) return by_copies;
  return list_kernel(in_place, form);
}

}  // namespace

RoutePtr plan_pointer_batch(const Site& site, const Call& form, const Options& options) {
  if (!form.has_lists()) return plan_post_ops(site, form, options);
  return pointer_batch_route(site, form, options);
}

}  // namespace polygemm::core
