#include "core/routes/product.hpp"

#include <utility>

#include "core/base/layout.hpp"
#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/routes/chains.hpp"
#include "core/routes/emulated/planner.hpp"
#include "core/routes/emulated/scheme.hpp"
#include "core/routes/guarded.hpp"
#include "core/routes/lower_tiles.hpp"
#include "core/routes/non_finite_operands.hpp"
#include "core/routes/product_facts.hpp"
#include "core/routes/symmetry.hpp"
#include "core/routes/vendor.hpp"
#include "core/runtime/counters.hpp"
#include "core/select/guards.hpp"
#include "core/select/unlocking.hpp"
#include "core/select/workspace_layout.hpp"
#include "core/steps/portable/access.hpp"

namespace polygemm::core {
namespace {

void require_named_kernel(const Request& request) {
  if (request.kernel.empty()) return;
  const KernelDescriptor* const descriptor = find_kernel(request.kernel);
  if (descriptor == nullptr) {
    throw_invalid_argument("there is no kernel '", request.kernel, "'; `polygemm info` lists them");
  }
  if (!takes(request.target, *descriptor)) {
    throw_unsupported("kernel ", descriptor->name, " runs on ", descriptor->architecture,
                      " through the ", descriptor->backend, " backend, but this call is for ",
                      request.target.name, " through the ", request.target.running_backend(),
                      " backend");
  }
}

[[noreturn]] void refuse_request(const Request& request, const std::vector<Refusal>& closest) {
  const Target& target = request.target;
  if (closest.empty()) {
    throw_unsupported("this release has no kernels for ", target.name, " (", target.architecture,
                      "); `polygemm info` lists the targets that it has");
  }
  std::string reasons;
  for (const Refusal& refusal : closest) {
    if (reasons.find(refusal.reason) == std::string::npos) {
      reasons += text(" ", refusal.kernel, ": ", refusal.reason, ".");
    }
  }
  throw_unsupported("no kernel for ", target.name, " multiplies ", to_string(request.a.used),
                    " by ", to_string(request.b.used), " at accuracy ", to_string(request.accuracy),
                    ".", reasons);
}

Choice choose_route(const Site& site, const Request& request) {
  require_named_kernel(request);
  if (site.scarcity != Scarcity::none && !may_change_route(request))
    throw_unsupported("the call has fixed its route");
  if (const KernelDescriptor* const named = find_kernel(request.kernel);
      named != nullptr && named->is(KernelKind::vendor))
    return choose_named_vendor(site, request, *named);
  if (request.has_lists || request.is_sparse() || request.has_half())
    return choose_direct(request, site.failure_of);
  return prefer_vendor(site, request, choose_native_or_emulated(request, site.failure_of));
}

/// Otherwise a product that looks symmetric must not be made so.
bool is_whole(const Request& request) { return !request.needs_only_lower && !request.has_half(); }

/// An emulation has a word for `Mirroring` in its own workspace, but a kernel has none. Stream-K
/// leaves room for it.
bool needs_symmetry_word(const Request& request, const KernelRoute& route, const Problem& problem) {
  const bool streams = request.a.used == f64 && route.candidate().stream_k.tiles > 0;
  const bool is_vendors_or_complex =
      is_complex(request) || route.summary().kernel->is(KernelKind::vendor);
  return route.method() == nullptr && request.m() == request.n() && is_whole(request) &&
         (streams || (is_vendors_or_complex && problem.beta != 0)) &&
         route.summary().workspace_bytes + aligned_bytes(1) <= request.workspace_limit_bytes;
}

Summary summary_of_product(const KernelRoute& route, bool multiplies, bool has_word) {
  Summary summary = route.summary();
  if (has_word) summary.workspace_bytes += aligned_bytes(1);
  if (!multiplies) summary.workspace_bytes = 0;
  return summary;
}

ProductPtr made_product(const Request& request, Choice choice, const Problem& problem) {
  choice.route = on_lower_tiles(request, choice.route);
  const bool has_word = needs_symmetry_word(request, *choice.route, problem);
  return std::make_shared<Product>(request, std::move(choice), problem.alpha != 0, has_word);
}

/// Whether anything but the kernel and its reduction may write D, which would skip fused post-ops.
bool may_rewrite_d(const Request& request, const Candidate& candidate) {
  // Making up for halved operands can overflow alpha, and a repair then replaces the kernel.
  const bool is_halved =
      candidate.a.recoding == Recoding::halved || candidate.b.recoding == Recoding::halved;
  const bool may_be_mirrored = candidate.kernel->feed.splits_tf32 && request.m() == request.n();
  return candidate.guard.is_used() || hides_non_finite(request.a) || hides_non_finite(request.b) ||
         (is_halved && !request.is_alpha_near_one) || may_be_mirrored;
}

/// A kernel takes any other C so slowly that a pass is quicker.
bool moves_c_in_chunks(const Problem& form, bool swapped) {
  const auto is_in_chunks = [&](const ConstMatrix& given) {
    const ConstMatrix matrix = swapped ? transposed(given) : given;
    return has_aligned_rows(matrix, chunk_bytes) &&
           matrix.cols * size_bytes(matrix.element) % chunk_bytes == 0;
  };
  return form.c.element == form.d.element && is_in_chunks(form.c) && is_in_chunks(form.d);
}

}  // namespace

Product::Product(Request request, Choice choice, bool multiplies, bool has_symmetry_word)
    : Route(summary_of_product(*choice.route, multiplies, has_symmetry_word)),
      request_(std::move(request)),
      choice_(std::move(choice)),
      multiplies_(multiplies),
      has_symmetry_word_(has_symmetry_word) {}

bool Product::can_fuse(const FusedPostOps& post_ops, const Problem& form) const {
  const Candidate& own = candidate();
  if (is_complex(request_) || !multiplies_ || request_.k() == 0 ||
      choice_.route->method() != nullptr || may_rewrite_d(request_, own))
    return false;
  if (own.splits > 1) return !own.kernel->has(Extension::joins_splits);
  return own.kernel->has(Extension::post_ops) && post_ops.fits_f32() &&
         (form.beta == 0 || moves_c_in_chunks(form, own.swapped));
}

void Product::run(const Execution& execution, const Call& call) const {
  const Problem& problem = call.problem;
  const Placement& placement = execution.placement;
  const KernelRoute& route = *choice_.route;
  if (is_empty(problem.d)) return;
  if (!multiplies_ || request_.k() == 0) return route.scale_c(execution, problem);
  require_finite_for_integers(placement, problem, request_);
  std::uint64_t host_word = 0;
  std::uint64_t* word = placement.gpu() == nullptr ? &host_word : nullptr;
  if (route.method() != nullptr)
    word = reinterpret_cast<std::uint64_t*>(execution.workspace + symmetry_word_offset);
  if (has_symmetry_word_)
    word = reinterpret_cast<std::uint64_t*>(execution.workspace + route.summary().workspace_bytes);
  const Mirroring mirroring(placement, problem,
                            may_break_symmetry(request_, route) && is_whole(request_)
                                ? symmetry_of(problem, request_.a.used, request_.b.used)
                                : Symmetry::none,
                            word);
  route.run(execution, call);
  if (route.method() == nullptr || !route.method()->is_emulated()) count_not_planned(problem.d);
  // A launch must not be repeated without these. One that needs the marks also packs an operand,
  // and so is never left for that.
  if (mirroring.is_needed() && execution.launch != nullptr) execution.launch->reset();
  mirroring.finish();
  mark_product(placement, problem, request_);
}

void Product::describe(const Site& site, Plan& plan) const {
  state_facts(request_, choice_, plan);
  if (const KernelRoutePtr best = route_after_selftest(site, request_))
    mention_locked(request_, *best->summary().kernel, summary().seconds / best->summary().seconds,
                   plan);
  if (request_.m() * request_.n() * request_.batch == 0) return;
  if (!multiplies_ || request_.k() == 0) {
    return add_step(plan, {PlanStep::Kind::combine, text("combine: scale C by beta, as ",
                                                         multiplies_ ? "K" : "alpha", " is zero")});
  }
  if (request_.output == Element::i32) describe_finite_checks(request_, plan);
  choice_.route->describe(site, plan);
  if (request_.output != Element::i32) describe_finite_checks(request_, plan);
}

RoutePtr Product::with_smaller_blocks() const {
  if (summary().workspace_bytes == 0) return nullptr;
  // Scaling C takes no workspace, whatever the route would have taken for a K above zero.
  if (request_.k() == 0) return std::make_shared<Product>(request_, choice_, false, false);
  KernelRoutePtr smaller = choice_.route->within(choice_.route->summary().workspace_bytes / 2);
  if (!smaller || smaller == choice_.route) return nullptr;
  return std::make_shared<Product>(request_, Choice{std::move(smaller), choice_.refusals},
                                   multiplies_, has_symmetry_word_);
}

Request request_at(const Site& site, const Problem& problem, const Options& options) {
  Request request = request_of(problem, options, site.target);
  request.unlocked = site.unlocked;
  if (site.scarcity != Scarcity::none) {
    request.workspace_limit_bytes = 0;
    request.emulation = Emulation::off;
  }
  // Scaling C takes no workspace, so no limit may refuse it.
  if (problem.alpha == 0) request.workspace_limit_bytes = Workspace{}.bytes;
  return request;
}

ProductPtr product_if_any(const Site& site, const Request& request, const Problem& problem) {
  Choice choice = unless_refused([&] { return choose_route(site, request); });
  return choice.route ? made_product(request, std::move(choice), problem) : nullptr;
}

ProductPtr product_for(const Site& site, const Request& request, const Problem& problem) {
  Choice choice = choose_route(site, request);
  if (const auto unlocked =
          choice.route || site.is_present ? std::nullopt : with_all_unlocked(request))
    choice = choose_route(site, *unlocked);
  if (!choice.route) refuse_request(request, choice.refusals.closest);
  return made_product(request, std::move(choice), problem);
}

RoutePtr plan_product(const Site& site, const Call& form, const Options& options) {
  const Request request = request_at(site, form.problem, options);
  if (site.scarcity == Scarcity::none) return product_for(site, request, form.problem);
  if (RoutePtr product = product_if_any(site, request, form.problem)) return product;
  return plan_chains(request, form);
}

KernelRoutePtr route_after_selftest(const Site& site, const Request& request) {
  const std::optional<Request> unlocked = with_all_unlocked(request);
  return unlocked ? unless_refused([&] { return choose_route(site, *unlocked); }).route : nullptr;
}

}  // namespace polygemm::core
