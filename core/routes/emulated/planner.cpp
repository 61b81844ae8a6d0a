#include "core/routes/emulated/planner.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <limits>
#include <numbers>
#include <string>

#include "core/base/layout.hpp"
#include "core/base/text.hpp"
#include "core/operands/scales.hpp"
#include "core/routes/emulated/emulated.hpp"
#include "core/routes/emulated/layout.hpp"
#include "core/routes/emulated/methods.hpp"
#include "core/routes/emulated/scheme_cost.hpp"
#include "core/routes/emulated/verdict_plan.hpp"
#include "core/routes/guarded.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/widening.hpp"
#include "core/steps/emulation/moduli.hpp"

namespace polygemm::core {
namespace {

using Level = Accuracy::Level;
using Packing = Request::Packing;

constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

Extents real_extents(const Request& request) {
  const std::int64_t each = is_complex(request) ? 2 : 1;
  const bool swaps = request.swaps_operands();
  const auto some = [](std::int64_t extent) { return std::max<std::int64_t>(extent, 1); };
  return {some(request.batch), some(swaps ? request.n() : request.m()),
          each * some(swaps ? request.m() : request.n()), each * some(request.k())};
}

/// A scheme whose kernel is still to be chosen.
Scheme scheme_of(const Request& request, const Method& method, Packing packing, Element first,
                 Element second, Element output) {
  Scheme scheme{.method = method, .request = request, .product = {}, .sums = {}, .residues = {}};
  scheme.whole = real_extents(request);
  Request& product = scheme.request;
  product.a = {{}, {}, Format{first}, Format{first}};
  product.b = {{}, {}, Format{second}, Format{second}};
  product.output = output;
  product.output_runs_down_columns = product.output_is_scattered = false;
  product.packing = packing;
  product.needs_only_lower = false;
  if (method.is_emulated()) product.accuracy = standard;
  describe_product(scheme, scheme.whole);
  return scheme;
}

bool has_own_epilogue(const Request& request) {
  return !request.needs_own_epilogue_step && !(is_complex(request) && request.output_is_scattered);
}

std::string lack_of_workspace(const Request& request) {
  return text("even its smallest panels need more than the workspace limit of ",
              request.workspace_limit_bytes, " bytes; allow more");
}

std::unique_ptr<Scheme> within_limit(const Request& request, const Scheme& scheme) {
  return request.workspace_limit_bytes == no_limit
             ? within_usual_limit(request, scheme)
             : fitted_within(request, scheme, request.workspace_limit_bytes);
}

/// The predicted speed-up that an emulation must reach, which is higher on a device that was never
/// measured. For `f32` on an MI300X the model predicts 1.9, where published runs of the same method
/// only match the native product.
double least_gain_with(Evidence evidence) {
  return evidence == Evidence::hardware ? 1.1 : evidence == Evidence::sibling ? 1.5 : 2;
}

/// The launches of a scheme by parts, which are wasted on data that another method takes.
std::int64_t launches_of(const Scheme& scheme) {
  return 1 + scheme.block_count() * (scheme.is_direct ? 2 : 2 + sums_matrices(scheme));
}

/// Gathers the emulations that suit a request, and the reasons against the others.
class Emulations {
 public:
  /// Without a `native` route to fall back on, residues guard each element.
  Emulations(const Request& request, const Vetting& failure_of, KernelRoutePtr native)
      : request_(request),
        failure_of_(failure_of),
        native_(std::move(native)),
        allowed_(allowed_sums_error(request)),
        depth_(real_extents(request).depth) {}

  std::vector<KernelRoutePtr> routes;
  std::vector<Refusal> refused;

  void try_reproducible() { try_residues(reproducibly(request_)); }

  void try_residues() {
    if (const auto bounded = by_residues(request_, allowed_, native_ == nullptr))
      return try_residues(*bounded);
    note_refusal(Emulation::residues, allowed_ > 0
                                          ? text("no count of moduli keeps a sum of ", depth_,
                                                 " terms within ", allowed_)
                                          : text("finishing a result in ", name(request_.output),
                                                 " may alone err by more than the tolerance"));
  }

  /// Rounds the operands to one part, which only a tolerance allows.
  void try_one_part(Element element) {
    const double rounding = splitting_error(element, 1);
    const double left = (allowed_ / least_headroom - rounding) / (1 + rounding);
    if (request_.accuracy.level != Level::tolerance || !(left > 0)) return;
    const auto digits = [](const OperandRequest& operand) {
      return significant_bits(component_of(operand.used.element));
    };
    if (std::max(digits(request_.a), digits(request_.b)) <= significant_bits(element)) return;
    Scheme scheme = parts_scheme({.element = element, .parts = 1}, Packing::own_element, element);
    scheme.request.accuracy = tolerance(left);
    scheme.request.output = Element::f32;
    if (!choose_kernel(scheme)) return;
    add_parts(scheme, compound(rounding, sums_error(scheme, depth_)), allowed_);
  }

  void try_two_parts(bool is_fused, bool is_forced) {
    constexpr Element element = Element::f16;
    Scheme scheme = parts_scheme({.element = element, .parts = 2, .is_fused = is_fused},
                                 is_fused ? Packing::parts : Packing::own_element,
                                 is_fused ? Element::f32 : element);
    scheme.request.accuracy = fast;
    if (!choose_kernel(scheme)) return;
    const auto error_with = [&](std::int64_t run) {
      const double u = unit_roundoff(element);
      const double mixed = summation_error(scheme.product.arithmetic, {}, 2 * depth_ + 128);
      const double sums = compound(sums_error(scheme, run), unit_roundoff(Element::f32));
      return splitting_error(element, 2) + (sums + 2 * u * mixed) * (1 + 4 * u);
    };
    const bool has_tolerance = request_.accuracy.level == Level::tolerance;
    const double headroom = has_tolerance ? least_headroom : 2;
    std::int64_t run = depth_;
    if (!is_fused) {
      run = longest_run([&](std::int64_t terms) { return headroom * error_with(terms); });
      scheme.method.run_depth = run;
      scheme.is_direct = false;
    }
    const double least = error_with(run);
    const bool is_unbounded = is_forced && request_.accuracy.level == Level::fast &&
                              native_sums_of(request_) == Element::f32;
    if (is_unbounded) return add_parts(scheme, least, std::max(allowed_, headroom * least));
    if (headroom * least <= allowed_) return add_parts(scheme, least, allowed_);
    note_refusal(Emulation::parts, text("its sums, with room for a guard, could err by ",
                                        headroom * least, ", and the accuracy allows ", allowed_));
  }

  /// Three parts as the only method, for a call that names their kernel.
  void try_three_parts() {
    const bool is_unbounded = request_.accuracy.level == Level::fast;
    if (const auto scheme = three_parts_scheme(true, is_unbounded))
      return add(*scheme, scheme->overall.bound);
    note_refusal(
        Emulation::parts,
        text("three parts hold only f32, and their sums must err by no more than ", allowed_));
  }

  /// Lets the methods that are tried after this pass the data that they refuse to three parts.
  void keep_three_parts_in_reserve() {
    // The operands would have to be rounded a second time, and a normwise accuracy refuses little.
    const auto is_copied = [](const OperandRequest& operand) {
      return operand.original || operand.converts();
    };
    if (is_copied(request_.a) || is_copied(request_.b) || request_.accuracy.is_normwise) return;
    auto scheme = three_parts_scheme(true, false);
    if (!scheme) scheme = three_parts_scheme(false, false);
    if (!scheme) return;
    scheme->method.is_second = true;
    scheme->overall.bound = on_the_modulus(request_, scheme->overall.bound);
    const std::size_t limit = request_.workspace_limit_bytes;
    second_ = limit == no_limit
                  ? within_usual_limit(request_, *scheme)
                  : fitted_within(request_, *scheme, limit - std::min(limit, range_check_bytes));
  }

 private:
  /// The margin over a method's least error that lets well-scaled data pass its range check.
  static constexpr double least_headroom = 1.05;

  void note_refusal(Emulation kind, const std::string& reason) {
    refused.push_back({text("emulation by ", to_string(kind)), reason});
  }

  /// Truncation is biased, so the typical error stays near a native sum's only if the
  /// accumulators are flushed to memory after short runs of K.
  [[nodiscard]] std::int64_t longest_run(const auto& error_with) const {
    constexpr std::int64_t shortest = 64;
    constexpr std::int64_t longest = 512;
    const auto all = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(depth_)));
    std::int64_t run = request_.accuracy.level == Level::tolerance
                           ? std::max(all, shortest)
                           : std::clamp(all / 8, shortest, longest);
    while (run > shortest && error_with(run) > allowed_) run /= 2;
    return run;
  }

  [[nodiscard]] Scheme parts_scheme(Method method, Packing packing, Element taken) const {
    method.kind = Emulation::parts;
    const bool is_direct =
        has_own_epilogue(request_) && !request_.a.used.scaled() && !request_.b.used.scaled();
    Scheme scheme = scheme_of(request_, method, packing, taken, taken,
                              is_direct ? component_of(request_.output) : Element::f32);
    scheme.is_direct = is_direct;
    if (method.is_fused) scheme.request.parts = method.parts;
    return scheme;
  }

  /// Null unless the device has the kernel, and that keeps the bound or `is_unbounded`.
  [[nodiscard]] std::unique_ptr<Scheme> three_parts_scheme(bool is_fused, bool is_unbounded) const {
    const auto fits = [](const OperandRequest& operand) {
      return significant_bits(component_of(operand.used.element)) <= significant_bits(Element::f32);
    };
    if (!fits(request_.a) || !fits(request_.b)) return nullptr;
    auto scheme = std::make_unique<Scheme>(
        parts_scheme({.element = in_three_parts.element, .parts = 3, .is_fused = is_fused},
                     is_fused ? Packing::parts : Packing::own_element,
                     is_fused ? Element::f32 : in_three_parts.element));
    if (!is_fused) {
      scheme->is_direct = false;
      scheme->request.output = Element::f32;
    }
    scheme->request.accuracy = fast;
    // A call that names the kernel of two parts has three in reserve too, as its tuned form does.
    const KernelDescriptor* const named = find_kernel(request_.kernel);
    if (named != nullptr && named->parts != 3) name_kernel({}, scheme->request);
    const Ranking ranking = rank_kernels(scheme->request, failure_of_);
    if (!ranking.best) return nullptr;
    scheme->product = *ranking.best;
    const auto with_runs_of = [&](std::int64_t terms) {
      scheme->method.run_depth = terms;
      return by_three_parts(request_, scheme->method, scheme->product.arithmetic,
                            scheme->product.kernel->sequence);
    };
    const auto [method, error] = with_runs_of(is_fused ? 0 : longest_run([&](std::int64_t terms) {
      return with_runs_of(terms).sums_error;
    }));
    if (error > allowed_ && !is_unbounded) return nullptr;
    scheme->method = method;
    ErrorBound& bound = scheme->overall.bound =
        finished_bound(error, component_of(request_.output));
    bound.sum_underflow = 2 * static_cast<double>(depth_) * least_positive(Element::f32);
    return scheme;
  }

  /// Whether the second method should follow a first one that takes so long. Unless parts were
  /// demanded, it must gain, and its idle launches may cost other data at most a hundredth.
  [[nodiscard]] bool is_second_worth(double first_seconds) const {
    if (!second_) return false;
    if (request_.emulation == Emulation::parts) return true;
    constexpr double most_idle_share = 0.01;
    const double idle_seconds =
        static_cast<double>(launches_of(*second_)) * request_.target.rates.launch_seconds;
    return idle_seconds <= most_idle_share * first_seconds &&
           native_->summary().seconds >=
               least_gain_with(second_->product.kernel->evidence) * second_->overall.cost.seconds;
  }

  static double sums_error(const Scheme& scheme, std::int64_t depth) {
    return summation_error(scheme.product.arithmetic, scheme.product.kernel->sequence, depth);
  }

  bool choose_kernel(Scheme& scheme) {
    const Ranking ranking = rank_kernels(scheme.request, failure_of_);
    if (ranking.best) {
      scheme.product = *ranking.best;
      return true;
    }
    const std::vector<Refusal>& closest = ranking.refusals.closest;
    if (!closest.empty() && (!request_.kernel.empty() || scheme.method.parts != 1))
      refused.push_back(closest.front());
    return false;
  }

  void add_parts(Scheme& scheme, double least_error, double allowed) {
    const auto bounded =
        by_parts(request_, scheme.method, scheme.product.arithmetic, least_error, allowed);
    if (!bounded) {
      return note_refusal(Emulation::parts, text("underflow in ", name(scheme.method.element),
                                                 " could lose more than ", allowed));
    }
    scheme.method = bounded->method;
    if (scheme.is_direct) scheme.request.output = component_of(request_.output);
    add(scheme, finished_bound(bounded->sums_error, component_of(request_.output)));
  }

  [[nodiscard]] bool can_reduce(const Method& method) const {
    return depth_ / method.width() <= longest_residue_sum &&
           std::ranges::any_of(kernel_table(), [&](const KernelDescriptor& kernel) {
             return kernel.has(Extension::residues) && takes(request_.target, kernel) &&
                    (request_.kernel.empty() || request_.kernel == kernel.name);
           });
  }

  /// Residues go to FP8 if the call names such a kernel, or the device's FP8 makes up for its three
  /// products.
  [[nodiscard]] Element element_of_residues() const {
    const KernelDescriptor* const named = find_kernel(request_.kernel);
    const bool takes_fp8 = named != nullptr ? named->elements.front().element == Element::e4m3
                                            : request_.target.peak_of(e4m3) >
                                                  2 * digit_products * request_.target.peak_of(i8);
    return takes_fp8 ? Element::e4m3 : Element::i8;
  }

  bool choose_exact_kernel(Scheme& scheme) {
    if (!choose_kernel(scheme)) return false;
    if (scheme.method.digits() == 1 || sums_digits_exactly(scheme.product, depth_)) return true;
    refused.push_back(
        {scheme.product.kernel->name, "its accumulators cannot hold sums of residues exactly"});
    return false;
  }

  void try_residues(const Bounded& bounded) {
    Method method = bounded.method;
    method.element = element_of_residues();
    const Element output = method.digits() > 1  ? Element::f32
                           : can_reduce(method) ? Element::u8
                                                : Element::i32;
    Scheme scheme =
        scheme_of(request_, method, Packing::own_element, method.element, method.element, output);
    if (!choose_kernel(scheme)) return;
    auto usual = within_usual_limit(request_, scheme);
    scheme.is_by_strassen = usual->is_by_strassen;
    describe_product(scheme, usual->block);
    if (!choose_exact_kernel(scheme)) return;
    // The device must weigh the kernel that will run, or it could undo the planner's choice.
    if (scheme.product.kernel != usual->product.kernel)
      usual = within_usual_limit(request_, scheme);
    scheme.method.criterion.tries_three_parts = is_second_worth(usual->overall.cost.seconds);
    plan_verdicts(request_, *usual, native_ ? native_->unguarded().get() : nullptr, scheme.method);
    ErrorBound bound =
        finished_bound(bounded.sums_error, component_of(request_.output), Element::f64);
    bound.sum_underflow = 2 * static_cast<double>(depth_) * least_positive(Element::f64);
    add(scheme, bound);
  }

  void add(const Scheme& scheme, const ErrorBound& bound) {
    auto fitted = within_limit(request_, scheme);
    if (!fitted) return note_refusal(scheme.method.kind, lack_of_workspace(request_));
    fitted->overall.bound = on_the_modulus(request_, bound);
    fitted->overall.bound.is_normwise = request_.accuracy.is_normwise;
    // Predicates do not nest, so the last fallback must take all data by itself.
    KernelRoutePtr fallback = native_ ? native_->unguarded() : nullptr;
    bool& has_second = fitted->method.criterion.tries_three_parts;
    if (fitted->method.kind == Emulation::residues
            ? has_second
            : is_second_worth(fitted->overall.cost.seconds)) {
      has_second = true;
      fallback = guarded(std::make_shared<Emulated>(request_, *second_), fallback, 0);
    }
    const std::size_t kept_bytes = kept_bytes_of(*fitted);
    const auto route = std::make_shared<Emulated>(request_, std::move(*fitted));
    routes.push_back(fallback ? guarded(route, fallback, kept_bytes) : route);
  }

  const Request& request_;
  const Vetting& failure_of_;
  KernelRoutePtr native_;
  double allowed_;
  std::int64_t depth_;
  std::unique_ptr<Scheme> second_;
};

/// Why no emulation but the reproducible one can serve, or nothing.
std::string obstacle_to_emulation(const Request& request) {
  const Format& a = request.a.used;
  const Format& b = request.b.used;
  if (request.accuracy.level == Level::pedantic) return "pedantic allows no emulation";
  if (has_block_scales(a) || has_block_scales(b)) return "it takes no block scales";
  if (is_integer(a.element) && is_integer(b.element)) return "integer products must be exact";
  return {};
}

/// Whether any emulation is worth planning. A CPU has no narrow unit that is faster than its wide
/// ones.
bool may_gain(const Request& request, const Summary& native) {
  constexpr double least_launches = 15;
  const auto is_wide = [](const OperandRequest& operand) {
    return significant_bits(component_of(operand.used.element)) > significant_bits(Element::f16);
  };
  return request.kernel.empty() && request.target.backend != cpu_name &&
         request.target.backend != systolic_name && obstacle_to_emulation(request).empty() &&
         request.k() <= deepest_emulation &&
         (request.accuracy.level == Level::tolerance || is_wide(request.a) || is_wide(request.b)) &&
         native.seconds > least_launches * request.target.rates.launch_seconds;
}

/// A complex product as a real one of twice the depth.
POLYGEMM_OWN_FRAME Choice embedded_route(const Request& request, const Vetting& failure_of) {
  const OperandRequest& first = request.swaps_operands() ? request.b : request.a;
  const OperandRequest& second = request.swaps_operands() ? request.a : request.b;
  Scheme scheme = scheme_of(request, {}, Packing::any_element, component_of(first.used.element),
                            component_of(second.used.element), component_of(request.output));
  if (request.accuracy.level == Level::tolerance)
    scheme.request.accuracy.tolerance /= std::numbers::sqrt2;
  Ranking ranking = rank_kernels(scheme.request, failure_of);
  Choice choice{nullptr, std::move(ranking.refusals)};
  if (!ranking.best) return choice;
  scheme.product = *ranking.best;
  scheme.is_direct = has_own_epilogue(request);
  const Feed& feed = scheme.product.kernel->feed;
  scheme.reads_first_in_place =
      is_complex(first.stored.element) && !first.converts() && !first.is_conjugated &&
      component_of(first.stored.element) == scheme.product.a.native.element &&
      has_aligned_rows(first.values, feed.any_strides ? 1 : feed.alignment_bytes);
  if (auto fitted = within_limit(request, scheme)) {
    fitted->overall.bound = on_the_modulus(request, scheme.product.bound);
    choice.route = std::make_shared<Emulated>(request, std::move(*fitted));
  } else {
    choice.refusals.closest = {{scheme.product.kernel->name, lack_of_workspace(request)}};
  }
  return choice;
}

/// The best route that emulates nothing.
Choice native_route(const Request& request, const Vetting& failure_of) {
  Choice direct = choose_direct(request, failure_of);
  const KernelDescriptor* const named = find_kernel(request.kernel);
  if (!is_complex(request) || (named != nullptr && named->is(KernelKind::strided))) return direct;
  // The embedding would call the same BLAS, after a pack.
  if (direct.route && request.target.backend == cpu_name) return direct;
  Choice embedded = embedded_route(request, failure_of);
  std::vector<Refusal>& refused = embedded.refusals.all;
  refused.insert(refused.end(), direct.refusals.all.begin(), direct.refusals.all.end());
  std::ranges::move(direct.refusals.withdrawn, std::back_inserter(embedded.refusals.withdrawn));
  // The embedding packs an operand, which must be worth its workspace.
  if (direct.route &&
      (!embedded.route ||
       direct.route->summary().seconds < embedded.route->summary().seconds * gain_worth_workspace))
    embedded.route = direct.route;
  return embedded;
}

/// The native route for data that an emulation's range check turns away. It leaves room for the
/// result of that check.
Choice fallback_of(Request request, const Vetting& failure_of) {
  name_kernel({}, request);
  if (request.workspace_limit_bytes != no_limit)
    request.workspace_limit_bytes -= std::min(request.workspace_limit_bytes, range_check_bytes);
  return native_route(request, failure_of);
}

Emulations emulations_of(const Request& request, const Vetting& failure_of,
                         const KernelRoutePtr& fallback, Emulation wanted) {
  Emulations all(request, failure_of, fallback);
  if (wanted != Emulation::residues) {
    const KernelDescriptor* named = find_kernel(request.kernel);
    if (named != nullptr && named->parts == 3) {
      all.try_three_parts();
      return all;
    }
    all.keep_three_parts_in_reserve();
    for (const Element element : {Element::e4m3, Element::e4m3fnuz, Element::f16})
      all.try_one_part(element);
    const std::size_t before = all.routes.size() + all.refused.size();
    if (named == nullptr || named->is(KernelKind::in_parts))
      all.try_two_parts(true, wanted == Emulation::parts);
    if (all.routes.size() + all.refused.size() == before)
      all.try_two_parts(false, wanted == Emulation::parts);
  }
  if (wanted != Emulation::parts) all.try_residues();
  return all;
}

KernelRoutePtr fastest_of(const std::vector<KernelRoutePtr>& routes) {
  const auto best = std::ranges::min_element(
      routes, {}, [](const KernelRoutePtr& route) { return route->summary().seconds; });
  return best == routes.end() ? nullptr : *best;
}

Choice choice_among(const Emulations& all) {
  return {fastest_of(all.routes), {all.refused, {}, all.refused}};
}

Choice refusal_of(std::string name, std::string reason) {
  return {nullptr, {{}, {}, {{std::move(name), std::move(reason)}}}};
}

/// An `i32` output is exact anyway, and must wrap as only a kernel's epilogue does.
bool needs_residues(const Request& request) {
  return request.accuracy.level == Level::reproducible && request.output != Element::i32;
}

/// Residues keep a normwise tolerance on any data, so it may be tighter than a native kernel's.
bool may_go_beyond_native(const Request& request) {
  return request.accuracy.is_normwise && request.accuracy.level == Level::tolerance &&
         obstacle_to_emulation(request).empty();
}

Choice demanded_route(const Request& request, const Vetting& failure_of, Emulation wanted) {
  const bool is_reproducible = needs_residues(request);
  const std::string obstacle =
      request.k() > deepest_emulation
          ? text("it takes K up to ", deepest_emulation, "; split the product")
      : !is_reproducible           ? obstacle_to_emulation(request)
      : wanted == Emulation::parts ? "its bits differ between devices, which reproducible forbids"
                                   : "";
  if (!obstacle.empty()) return refusal_of(text("emulation by ", to_string(wanted)), obstacle);
  if (is_reproducible) {
    Emulations all(request, failure_of, nullptr);
    all.try_reproducible();
    return choice_among(all);
  }
  Choice fallback = fallback_of(request, failure_of);
  if (fallback.route)
    return choice_among(emulations_of(request, failure_of, fallback.route, wanted));
  if (!may_go_beyond_native(request) || wanted == Emulation::parts) return fallback;
  return choice_among(emulations_of(request, failure_of, nullptr, Emulation::residues));
}

}  // namespace

Choice choose_native_or_emulated(const Request& request, const Vetting& failure_of) {
  const KernelDescriptor* named = find_kernel(request.kernel);
  const bool is_automatic = request.emulation == Emulation::automatic;
  if (request.names_an_emulation()) return demanded_route(request, failure_of, request.emulation);
  if (needs_residues(request)) return demanded_route(request, failure_of, Emulation::residues);
  if (named != nullptr && named->is(KernelKind::in_parts)) {
    return is_automatic ? demanded_route(request, failure_of, Emulation::parts)
                        : refusal_of(named->name, "it emulates, and emulation is off");
  }

  Choice choice = native_route(request, failure_of);
  if (is_automatic && !choice.route && named == nullptr && may_go_beyond_native(request))
    return demanded_route(request, failure_of, Emulation::residues);
  if (!is_automatic || !choice.route || !may_gain(request, choice.route->summary())) return choice;
  const KernelRoutePtr fallback = fallback_of(request, failure_of).route;
  if (!fallback) return choice;
  const Emulations all = emulations_of(request, failure_of, fallback, Emulation::automatic);
  std::vector<Refusal>& refused = choice.refusals.all;
  refused.insert(refused.end(), all.refused.begin(), all.refused.end());
  const KernelRoutePtr best = fastest_of(all.routes);
  if (!best) return choice;
  const double least_gain = least_gain_with(best->summary().kernel->evidence);
  const double gain = choice.route->summary().seconds / best->summary().seconds;
  if (gain >= least_gain) {
    choice.route = best;
  } else {
    refused.push_back({text("emulation by ", to_string(best->method()->kind)),
                       text("it is predicted to run at ", std::round(100 * gain),
                            "% of the native speed, and must reach ", 100 * least_gain, "%")});
  }
  return choice;
}

}  // namespace polygemm::core
