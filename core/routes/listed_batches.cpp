// Batches by arrays of pointers. A GPU kernel reads them in place if one takes their elements and
// is predicted to be faster. Otherwise they are copied, some at a time, to a strided batch and
// back, which serves every format and accuracy.
#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>

#include "core/base/float_environment.hpp"
#include "core/base/layout.hpp"
#include "core/base/overlap.hpp"
#include "core/base/tiling.hpp"
#include "core/operands/validation.hpp"
#include "core/routes/listed.hpp"
#include "core/routes/short_memory.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/workspace_layout.hpp"
#include "core/steps/portable/access.hpp"
#include "polygemm/raw.hpp"

namespace polygemm {
namespace core {
namespace {

/// One of A, B and C.
struct ListedSide {
  const char* role;
  ConstBatch batch;
  Matrix copies{};  ///< Of as many as are taken at a time, if it is listed.
  std::size_t offset_bytes = 0;

  /// As a strided batch, which has no pointer if it is listed.
  [[nodiscard]] ConstMatrix outline() const {
    ConstMatrix matrices = batch.matrices;
    if (!batch.is_listed) return matrices;
    matrices.data = nullptr;
    matrices.batch_stride = 0;
    validate_matrix(role, matrices);
    const int bytes = size_bytes(matrices.element);
    if (bytes == 0)
      throw_unsupported(role, " is a list of ", name(matrices.element), ", which is packed");
    matrices.batch_stride = core::round_up(span_bytes(matrices), core::chunk_bytes) / bytes;
    return matrices;
  }

  [[nodiscard]] ConstMatrix part(std::int64_t first, std::int64_t count) const {
    if (batch.is_listed) return copies.batched(count, copies.batch_stride);
    ConstMatrix matrices = batch.matrices;
    if (matrices.batch == 1) return matrices;
    const std::int64_t bits = first * matrices.batch_stride * size_bits(matrices.element);
    if (matrices.data != nullptr)
      matrices.data = static_cast<const std::byte*>(matrices.data) + bits / 8;
    matrices.batch = count;
    return matrices;
  }

  [[nodiscard]] PointerBatchCopyStep copy(std::int64_t first, std::int64_t count, bool back) const {
    PointerBatchCopyStep step{batch.pointers + first, batch.matrices,
                              copies.batched(count, copies.batch_stride), back};
    step.listed = step.listed.batched(1, 0);
    if (!core::runs_down_columns(step.listed)) return step;
    return {step.pointers, transposed(step.listed), transposed(step.strided), back};
  }
};

class ListedProduct {
 public:
  /// Checks the description.
  ListedProduct(Scalar alpha, const ConstBatch& a, const ConstBatch& b, Scalar beta,
                const ConstBatch& c, const Options& options)
      : sides_{{{"A", a}, {"B", b}, {"C", c}}},
        outline_(problem_of(alpha, beta, [](const ListedSide& side) { return side.outline(); })),
        count_(c.matrices.batch),
        inner_(options) {
    validate_description(outline_, options);
    for (const ListedSide& side : sides_) {
      const ConstMatrix& matrices = side.batch.matrices;
      if (side.batch.is_listed && matrices.batch != count_) {
        throw_invalid_argument(side.role, " lists ", matrices.batch, " matrices and C has ", count_,
                               "; pass one that serves them all as an ordinary matrix");
      }
      if (matrices.batch > 1 && matrices.batch_stride * size_bits(matrices.element) % 8 != 0)
        throw_unsupported("the matrices of ", side.role,
                          " must each start on a byte beside a list");
    }
  }

  void run(const Placement& placement, const Options& options) {
    const Planning planning(placement, options);
    require_not_staged(planning);
    if (is_empty(outline_.d)) return;
    check_memory(placement, options.workspace);
    if (const auto request = in_place_or_lay_out_copies(planning, options.workspace))
      return run_in_place(placement, *request);
    // Any refusal comes before any work.
    for (const std::int64_t first : {std::int64_t{0}, last_first()})
      cached_route(placement, placed_request(placement, part_from(first), inner_));
    void* const lent = options.workspace.data;
    std::optional<Allocation> pooled;
    try {
      pooled.emplace(placement, lent == nullptr ? copied_bytes_ : 0);
    } catch (const NoWorkspace&) {
      const Request listed = listed_request(planning.request(outline_));
      if (!may_change_route(listed) || is_on_the_host(planning.target()) ||
          planning.route_if_any(listed).kernel == nullptr)
        throw;
      return run_in_place(placement, listed);
    }
    for (ListedSide& side : sides_)
      side.copies.data =
          static_cast<std::byte*>(lent != nullptr ? lent : pooled->data()) + side.offset_bytes;
    for (std::int64_t first = 0; first < count_; first += at_once_) run_part(placement, first);
  }

  Plan plan(const Planning& planning, const Options& options) {
    require_not_staged(planning);
    if (is_empty(outline_.d)) return planning.plan(planning.request(outline_));
    if (const auto request = in_place_or_lay_out_copies(planning, options.workspace))
      return planning.plan(*request);
    Plan whole = planning.plan(request_from(planning, 0));
    const Plan last = planning.plan(request_from(planning, last_first()));
    widen(whole.error_bound, last.error_bound);
    whole.workspace_bytes = copied_bytes_ + std::max(whole.workspace_bytes, last.workspace_bytes);
    whole.predicted_seconds = seconds_with_copies(planning.target(), whole.predicted_seconds);
    whole.steps.insert(
        whole.steps.begin(),
        text("copy: the listed matrices to a strided batch and back, ", at_once_, " at a time"));
    return whole;
  }

 private:
  template <class MatrixOfSide>
  [[nodiscard]] Problem problem_of(Scalar alpha, Scalar beta, const MatrixOfSide& matrix_of) const {
    const ConstMatrix c = matrix_of(sides_[2]);
    return {alpha, matrix_of(sides_[0]), matrix_of(sides_[1]), beta, c, as_output(c)};
  }

  [[nodiscard]] bool is_used(const ListedSide& side) const {
    return side.batch.is_listed && !is_empty(side.batch.matrices) &&
           (&side == &sides_[2] || outline_.alpha != 0);
  }

  /// Whether B lists the transposes of A's matrices. One copy then serves both, which also lets the
  /// product see that it is symmetric.
  [[nodiscard]] bool is_transpose_of_a(const ListedSide& side) const {
    const ConstBatch& a = sides_[0].batch;
    return &side == &sides_[1] && a.is_listed && side.batch.is_listed && a.pointers != nullptr &&
           a.pointers == side.batch.pointers && a.matrices == transposed(side.batch.matrices);
  }

  void run_in_place(const Placement& placement, const Request& request) const {
    const auto list_of = [&](std::size_t side) {
      return is_used(sides_.at(side)) ? sides_.at(side).batch.pointers : nullptr;
    };
    run_listed(placement, outline_, request,
               {nullptr, list_of(0), list_of(1), const_cast<void* const*>(list_of(2))});
  }

  [[nodiscard]] std::int64_t last_first() const { return (count_ - 1) / at_once_ * at_once_; }

  [[nodiscard]] Problem part_from(std::int64_t first) const {
    return problem_of(outline_.alpha, outline_.beta, [&](const ListedSide& side) {
      return side.part(first, std::min(at_once_, count_ - first));
    });
  }

  [[nodiscard]] Request request_from(const Planning& planning, std::int64_t first) const {
    Request request = planning.request(part_from(first));
    request.workspace_limit_bytes = inner_.workspace.bytes;
    return request;
  }

  void check_memory(const Placement& placement, const Workspace& workspace) const {
    const Problem strided = problem_of(outline_.alpha, outline_.beta, [](const ListedSide& side) {
      return side.batch.is_listed ? ConstMatrix{} : side.batch.matrices;
    });
    validate_memory(strided, workspace);
    placement.require_reachable(strided, workspace);
    for (const ListedSide& side : sides_) {
      if (!is_used(side)) continue;
      require_list(placement, text("the list of ", side.role).c_str(),
                   static_cast<const void*>(side.batch.pointers));
      if (!is_on_the_host(placement.target())) continue;
      ConstMatrix each = side.batch.matrices.batched(1, 0);
      for (std::int64_t index = 0; index < count_; ++index) {
        each.data = side.batch.pointers[index];
        at_index("matrix", index, [&] {
          validate_matrix(side.role, each);
          require_present({{side.role, each}});
          placement.require_reachable(side.role, each.data);
        });
      }
    }
  }

  /// The request of a kernel that reads the lists, if that is the better way.
  std::optional<Request> in_place_or_lay_out_copies(const Planning& planning,
                                                    const Workspace& workspace) {
    Request listed = listed_request(planning.request(outline_));
    const Candidate in_place =
        is_on_the_host(planning.target()) ? Candidate{} : planning.route_if_any(listed);
    const bool is_named = in_place.kernel != nullptr && !listed.kernel.empty();
    if (is_named || (in_place.kernel != nullptr && lay_out(1) > workspace.bytes)) return listed;

    // The product may need workspace too.
    constexpr std::size_t most_bytes = 256 << 20;
    const std::size_t room = std::min(workspace.bytes / 2, most_bytes);
    at_once_ = std::clamp(static_cast<std::int64_t>(room / std::max<std::size_t>(lay_out(1), 1)),
                          std::int64_t{1}, count_);
    copied_bytes_ = lay_out(at_once_);
    inner_.workspace = workspace_after(copied_bytes_, workspace, "the copies of listed matrices");
    if (in_place.kernel == nullptr) return {};
    const Candidate copied = planning.route_if_any(request_from(planning, 0));
    if (copied.kernel == nullptr ||
        in_place.cost.seconds <= seconds_with_copies(planning.target(), copied.cost.seconds))
      return listed;
    return {};
  }

  /// Returns the bytes that the copies of `count` products take.
  std::size_t lay_out(std::int64_t count) {
    std::size_t bytes = 0;
    for (ListedSide& side : sides_) {
      if (!side.batch.is_listed) continue;
      if (is_transpose_of_a(side)) {
        side.copies = transposed(sides_[0].copies);
        continue;
      }
      side.copies =
          aligned_like(side.batch.matrices.batched(count, 0), side.batch.matrices.element);
      side.offset_bytes = bytes;
      bytes += aligned_bytes(span_bytes(side.copies));
    }
    return bytes;
  }

  [[nodiscard]] double seconds_with_copies(const Target& target, double product_seconds) const {
    double seconds = product_seconds;
    for (const ListedSide& side : sides_) {
      if (side.batch.is_listed) seconds += pass_seconds(target.rates, 2 * bytes_of(side.copies));
    }
    return seconds * static_cast<double>(count_) / static_cast<double>(at_once_);
  }

  void run_part(const Placement& placement, std::int64_t first) const {
    const auto copy = [&](const ListedSide& side, bool back) {
      if (!is_used(side) || is_transpose_of_a(side)) return;
      placement.backend().run(side.copy(first, std::min(at_once_, count_ - first), back),
                              placement.queue());
    };
    const auto& [a, b, c] = sides_;
    copy(a, false);
    copy(b, false);
    if (outline_.beta != 0) copy(c, false);
    run_product(placement.queue(), part_from(first), inner_);
    copy(c, true);
  }

  std::array<ListedSide, 3> sides_;
  Problem outline_;
  std::int64_t count_;
  Options inner_;
  std::int64_t at_once_ = 1;
  std::size_t copied_bytes_ = 0;
};

}  // namespace
}  // namespace core

void gemm(const Queue& queue, Scalar alpha, const ConstBatch& a, const ConstBatch& b, Scalar beta,
          const Batch& c, const Options& options) {
  const core::DefaultFloatEnvironment environment;
  core::ListedProduct product(alpha, a, b, beta, c, options);
  product.run(core::Placement(queue, options), options);
}

Plan plan(const Queue& queue, const ConstBatch& a, const ConstBatch& b, const ConstBatch& c,
          const Options& options) {
  const core::DefaultFloatEnvironment environment;
  core::ListedProduct product(1, a, b, 0, c, options);
  return product.plan(core::Planning(queue, options), options);
}

}  // namespace polygemm
