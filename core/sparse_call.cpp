#include "core/sparse_call.hpp"

#include <array>
#include <cstddef>

#include "core/product.hpp"
#include "core/sparsity.hpp"
#include "core/text.hpp"
#include "core/workspace_layout.hpp"

namespace polygemm::core {
namespace {

/// A or B, with K along its rows.
struct Side {
  const char* role;
  Operand stored;
  Format used;
  Operand dense = stored;
  std::size_t offset_bytes = 0;

  [[nodiscard]] bool is_copied() const { return stored.format.sparse() || used.sparse(); }

  /// A sparse operand has nothing more to prune, and the product does any rounding.
  [[nodiscard]] Format dense_format() const {
    Format format = used;
    format.sparsity = Sparsity::dense;
    return format;
  }
};

class ExpandedProduct {
 public:
  ExpandedProduct(const Problem& problem, const Options& options, bool is_staged)
      : problem_(problem),
        sides_{{{"A", problem.a, a_format_of(problem, options)},
                {"B", transposed(problem.b), b_format_of(problem, options)}}},
        inner_(options) {
    for (Side& side : sides_) {
      if (!side.is_copied()) continue;
      const Element element = side.stored.format.element;
      if (size_bytes(element) == 0 || is_complex(element)) {
        refuse(side.role, " is ", to_string(side.stored.format), ", but only real elements of a ",
               "byte or more are pruned on the way in; quantise it to ", to_string(side.used));
      }
      side.dense = dense_stand_in(side.stored);
      side.offset_bytes = bytes_;
      bytes_ += aligned_bytes(span_bytes(side.dense.values));
    }
    inner_.a_format = sides_[0].dense_format();
    inner_.b_format = sides_[1].dense_format();
    inner_.operands.reset();
    // A staged call expands on the host, and its workspace is the GPU's.
    if (is_staged) return;
    share_ = bytes_;
    inner_.workspace = workspace_after(share_, options.workspace, "the expanded operands");
  }

  void run(const Queue& queue, const Placement& placement, void* lent) {
    if (problem_.alpha == 0) return run_product(queue, product(), inner_);
    const Allocation pooled(placement, lent == nullptr ? bytes_ : 0);
    for (Side& side : sides_) {
      if (!side.is_copied()) continue;
      side.dense.values.data =
          static_cast<std::byte*>(lent != nullptr ? lent : pooled.data()) + side.offset_bytes;
      expand_or_prune(placement, side.stored, as_output(side.dense.values));
    }
    run_product(queue, product(), inner_);
  }

  [[nodiscard]] Plan plan(const Queue& queue, const Target& target) const {
    Plan whole = plan_product(queue, product(), inner_);
    whole.a_format = sides_[0].used;
    whole.b_format = sides_[1].used;
    whole.workspace_bytes += share_;
    auto place = whole.steps.begin();
    for (const Side& side : sides_) {
      if (!side.is_copied()) continue;
      const std::string step = side.stored.format.sparse()
                                   ? text("expand ", side.role, ": 2:4 to a dense copy")
                                   : text("prune ", side.role, ": to 2:4, in a dense copy");
      place = whole.steps.insert(place, step) + 1;
      whole.predicted_seconds += pass_seconds(target.rates, 2 * bytes_of(side.dense.values));
    }
    whole.warnings.emplace_back("the kernel is a dense one, so 2:4 sparsity saves it no time");
    return whole;
  }

 private:
  [[nodiscard]] Problem product() const {
    return {problem_.alpha, sides_[0].dense, transposed(sides_[1].dense),
            problem_.beta,  problem_.c,      problem_.d};
  }

  const Problem& problem_;
  std::array<Side, 2> sides_;
  Options inner_;
  std::size_t bytes_ = 0;
  std::size_t share_ = 0;  ///< Of the call's workspace, in bytes.
};

}  // namespace

bool has_sparsity(const Problem& problem, const Options& options) {
  return problem.a.format.sparse() || problem.b.format.sparse() ||
         a_format_of(problem, options).sparse() || b_format_of(problem, options).sparse();
}

void run_expanded(const Queue& queue, const Problem& problem, const Options& options) {
  const Placement placement(queue, options);
  const bool is_staged = placement.stager() != nullptr;
  ExpandedProduct product(problem, options, is_staged);
  if (is_staged) return product.run(queue, Placement(queue, {}), nullptr);
  product.run(queue, placement, options.workspace.data);
}

Plan plan_expanded(const Queue& queue, const Problem& problem, const Options& options) {
  const Planning planning(queue, options);
  return ExpandedProduct(problem, options, planning.is_staged())
      .plan(queue, planning.is_staged() ? Placement(queue, {}).target() : planning.target());
}

}  // namespace polygemm::core
