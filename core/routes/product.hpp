// One product of dense operands in the device's own memory. It chooses among the kernel routes, and
// adds what they all need: scaling C when alpha or K is zero, making a symmetric result exact, and
// keeping NaNs that rounding would lose.
#pragma once

#include <memory>

#include "core/routes/kernel_route.hpp"

namespace polygemm::core {

class Product final : public Route {
 public:
  /// `multiplies` is false if alpha is zero. A symmetry word lies after the workspace of the
  /// choice.
  Product(Request request, Choice choice, bool multiplies, bool has_symmetry_word);

  [[nodiscard]] const Candidate& candidate() const { return choice_.route->candidate(); }
  /// Whether `run` on a GPU would apply these as the `fused_post_ops` of a problem of this form: in
  /// the reduction if K is split, and otherwise in the kernel.
  [[nodiscard]] bool can_fuse(const FusedPostOps& post_ops, const Problem& form) const;

  void run(const Execution& execution, const Call& call) const override;
  void describe(const Site& site, Plan& plan) const override;
  [[nodiscard]] RoutePtr with_smaller_blocks() const override;

 private:
  Request request_;
  Choice choice_;
  bool multiplies_;
  bool has_symmetry_word_;
};

using ProductPtr = std::shared_ptr<const Product>;

/// Like `request_of`, with the site's unlocked kernels and its shortage of memory.
Request request_at(const Site& site, const Problem& problem, const Options& options);

/// Null if every kernel refuses.
ProductPtr product_if_any(const Site& site, const Request& request, const Problem& problem);

/// Throws if every kernel refuses. A target that is not present may get a locked kernel, if no
/// other serves.
ProductPtr product_for(const Site& site, const Request& request, const Problem& problem);

RoutePtr plan_product(const Site& site, const Call& form, const Options& options);

/// The route that the request would get if every kernel were unlocked. It is null if none is
/// locked.
KernelRoutePtr route_after_selftest(const Site& site, const Request& request);

}  // namespace polygemm::core
