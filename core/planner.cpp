#include "core/planner.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include <optional>
#include <tuple>

#include "backends/common/layout.hpp"
#include "backends/common/tiling.hpp"
#include "core/text.hpp"
#include "core/workspace_layout.hpp"
#include "polygemm/detail/codec.hpp"

namespace polygemm::core {
namespace {

using common::ceil_div;

using Level = Accuracy::Level;

constexpr int standard_promotion_terms = 128;

/// Why a kernel cannot serve a request. Later causes mean that the kernel came closer, and the
/// closest make the most useful message when all refuse.
struct Obstacle {
  enum class Cause : std::uint8_t { elements, accuracy, limits };
  Cause cause;
  std::string reason;
};
using Cause = Obstacle::Cause;

Accuracy default_accuracy() {
  static const Accuracy accuracy = [] {
    const char* spelling = std::getenv("POLYGEMM_ACCURACY");
    if (spelling == nullptr || *spelling == '\0') return standard;
    try {
      return parse_accuracy(spelling);
    } catch (const Error& error) {
      reject("POLYGEMM_ACCURACY: ", error.what());
    }
  }();
  return accuracy;
}

OperandRequest operand_request(const Operand& operand, const Format& used) {
  ConstMatrix panel = panel_of(operand).values;
  panel.data = alignment_of(panel.data);
  return {panel, operand.format, used};
}

bool is_scattered(const Matrix& d) {
  return d.rows * d.cols > 1 && (d.rows == 1 || d.row_stride != 1) &&
         (d.cols == 1 || d.col_stride != 1);
}

bool holds_exactly(Element wide, Element narrow) {
  if (detail::largest_value(wide) < detail::largest_value(narrow) ||
      detail::lowest_value(wide) > detail::lowest_value(narrow)) {
    return false;
  }
  const ElementTraits w = traits(wide);
  const ElementTraits n = traits(narrow);
  if (is_integer(wide)) return is_integer(narrow);
  if (is_integer(narrow)) return n.storage_bits <= w.fraction_bits + 1;
  if (n.encoding == Encoding::ieee && w.encoding != Encoding::ieee) return false;  // No infinity.
  // Comparing biases keeps normal numbers normal, which the error bound relies on.
  return w.fraction_bits >= n.fraction_bits && w.bias >= n.bias;
}

/// Whether the two differ only in a bias that is one more, so that `target` holds every half.
bool holds_halves(Element target, Element source) {
  const ElementTraits t = traits(target);
  const ElementTraits s = traits(source);
  return !is_integer(source) && s.encoding != Encoding::ieee && t.storage_bits == s.storage_bits &&
         t.fraction_bits == s.fraction_bits && t.bias == s.bias + 1 &&
         detail::largest_value(target) >= detail::largest_value(source) / 2;
}

/// Below this, an element loses bits to flushing, or to a low part that bf16 cannot hold.
double least_whole(const KernelRow& kernel, Element native) {
  const bool flushes = kernel.summation.flushes;
  if (!kernel.feed.splits_tf32) return flushes ? least_normal(native) : 0;
  return std::ldexp(flushes ? least_normal(Element::bf16) : least_positive(Element::bf16),
                    traits(native).fraction_bits);
}

bool choose_exact_element(Element element, const KernelRow& kernel, OperandRoute& route) {
  const auto take_first = [&](const auto& suits) {
    const auto native = std::ranges::find_if(kernel.elements, suits, &NativeElement::element);
    if (native != kernel.elements.end()) route.native = *native;
    return native != kernel.elements.end();
  };
  if (take_first([&](Element native) { return native == element; })) return true;
  if (take_first([&](Element native) { return holds_halves(native, element); })) {
    route.recoding = Recoding::halved;
    return true;
  }
  route.widened = take_first([&](Element native) {
    return holds_exactly(native, element) &&
           (is_integer(element) || least_positive(element) >= least_whole(kernel, native));
  });
  return route.widened;
}

std::optional<Obstacle> choose_element(const char* role, const OperandRequest& operand,
                                       const Request& request, const KernelRow& kernel,
                                       OperandRoute& route) {
  const Element element = operand.used.element;
  const bool exact = choose_exact_element(element, kernel, route);
  if (!route.widened) route.flushed_below = least_whole(kernel, kernel.elements.front().element);
  if (exact) return std::nullopt;
  route.native = kernel.elements.front();
  if (element != Element::f32 || route.native.element != Element::tf32) {
    return Obstacle{Cause::elements,
                    text("its elements cannot hold the ", name(element), " of ", role)};
  }
  route.narrowed = true;
  const Level level = request.accuracy.level;
  if (level == Level::fast || level == Level::tolerance) return std::nullopt;
  return Obstacle{Cause::accuracy,
                  text("it would narrow the f32 of ", role,
                       " to tf32, which needs the operand format tf32, or the accuracy fast")};
}

std::optional<Obstacle> choose_summation(const Request& request, Route& route) {
  const KernelRow& kernel = *route.kernel;
  route.summation = kernel.summation;
  if (is_integer(request.a.used.element) && is_integer(request.b.used.element)) {
    // A double holds every sum of 2^36 products of bytes exactly.
    if (kernel.summation.accumulator == Element::f64)
      route.summation.kind = Summation::Kind::integer;
    if (route.summation.kind != Summation::Kind::integer) {
      return Obstacle{Cause::elements, "integer products must be exact, and its sums round"};
    }
  }
  const Level level = request.accuracy.level;
  if (level == Level::reproducible && request.output != Element::i32) {
    return Obstacle{Cause::accuracy,
                    "its bits may differ from other backends'; this release is reproducible only "
                    "for an i32 output, but every level repeats its bits on one device"};
  }
  const Level strictest = strictest_accuracy(kernel).level;
  if (level == Level::pedantic && strictest != Level::pedantic) {
    return Obstacle{Cause::accuracy, kernel.summation.flushes
                                         ? "it flushes subnormals to zero, and pedantic keeps them"
                                         : "its sums truncate, and pedantic needs IEEE rounding"};
  }
  if (level == Level::standard && strictest == Level::fast) {
    return Obstacle{Cause::accuracy, text("its sums keep ", kernel.summation.aligned_bits,
                                          " bits and are never promoted, which needs fast")};
  }
  return std::nullopt;
}

/// Fills in `route` for its kernel.
std::optional<Obstacle> build_route(const Request& request, Route& route) {
  const KernelRow& kernel = *route.kernel;
  auto a_obstacle = choose_element("A", request.a, request, kernel, route.a);
  auto b_obstacle = choose_element("B", request.b, request, kernel, route.b);
  if (b_obstacle && (!a_obstacle || b_obstacle->cause < a_obstacle->cause)) return b_obstacle;
  if (a_obstacle) return a_obstacle;
  if (auto obstacle = choose_summation(request, route)) return obstacle;
  if (kernel.feed.splits_tf32) {
    route.a.recoding = Recoding::first_in_parts;
    route.b.recoding = Recoding::second_in_parts;
  }

  route.bound = error_bound(request, route);
  if (request.accuracy.level == Level::tolerance &&
      !(route.bound.relative <= request.accuracy.tolerance)) {
    return Obstacle{Cause::accuracy,
                    text("its bound of ", route.bound.relative, " exceeds the tolerance of ",
                         request.accuracy.tolerance)};
  }
  const std::int64_t longest = std::max({request.m(), request.n(), request.k(), request.batch});
  if (longest > kernel.largest_extent) {
    return Obstacle{Cause::limits, text("it takes extents up to ", kernel.largest_extent, ", not ",
                                        longest, "; split the product")};
  }
  route.swapped = request.output_runs_down_columns;
  const std::int64_t tiles = request.batch *
                             ceil_div(route.swapped ? request.n() : request.m(), kernel.tile.m) *
                             ceil_div(route.swapped ? request.m() : request.n(), kernel.tile.n);
  if (tiles > kernel.largest_extent) {
    return Obstacle{Cause::limits,
                    text("it takes up to ", kernel.largest_extent, " tiles; split the product")};
  }
  if (kernel.evidence == Evidence::compiled && request.kernel.empty()) {
    return Obstacle{Cause::limits, "it has never run, so it is used only by name"};
  }
  lay_out_workspace(request, route);
  if (route.workspace_bytes > request.workspace_limit_bytes) {
    return Obstacle{Cause::limits,
                    text("it needs ", route.workspace_bytes,
                         " bytes of workspace and the limit is ", request.workspace_limit_bytes,
                         "; allow more, or pass aligned K-major operands in the kernel's format")};
  }
  route.cost = predict_cost(request, route);
  return std::nullopt;
}

void require_named_kernel(const Request& request) {
  if (request.kernel.empty()) return;
  const auto row = std::ranges::find(kernel_table(), request.kernel, &KernelRow::name);
  if (row == kernel_table().end()) {
    reject("there is no kernel '", request.kernel, "'; `polygemm info` lists them");
  }
  if (row->architecture != request.target.architecture) {
    refuse("kernel ", row->name, " runs on ", row->architecture, " through the ", row->backend,
           " backend, but this call is for ", request.target.name);
  }
}

[[noreturn]] void refuse_request(const Request& request, const std::vector<Refusal>& closest) {
  const Target& target = request.target;
  if (closest.empty()) {
    refuse("this release has no kernels for ", target.name, " (", target.architecture,
           "); `polygemm info` lists the targets that it has");
  }
  std::string reasons;
  for (const Refusal& refusal : closest) {
    if (reasons.find(refusal.reason) == std::string::npos) {
      reasons += text(" ", refusal.kernel, ": ", refusal.reason, ".");
    }
  }
  refuse("no kernel for ", target.name, " multiplies ", to_string(request.a.used), " by ",
         to_string(request.b.used), " at accuracy ", to_string(request.accuracy), ".", reasons);
}

}  // namespace

Accuracy strictest_accuracy(const KernelRow& kernel) {
  const Summation& summation = kernel.summation;
  if (summation.kind != Summation::Kind::truncating) return summation.flushes ? standard : pedantic;
  const bool keeps_f32_width = summation.aligned_bits >= traits(Element::f32).fraction_bits;
  const bool promoted =
      summation.promote_terms > 0 && summation.promote_terms <= standard_promotion_terms;
  return keeps_f32_width || promoted ? standard : fast;
}

Request request_of(const Problem& problem, const Options& options, const Target& target) {
  const Accuracy accuracy = options.accuracy ? *options.accuracy : default_accuracy();
  if (accuracy.level == Level::tolerance && !(accuracy.tolerance > 0)) {
    reject("the tolerance is ", accuracy.tolerance, ", but must be positive");
  }
  return {operand_request(problem.a, a_format_of(problem, options)),
          operand_request(transposed(problem.b), b_format_of(problem, options)),
          problem.d.batch,
          problem.d.element,
          common::runs_down_columns(problem.d),
          is_scattered(problem.d),
          accuracy,
          options.workspace.bytes,
          target,
          options.kernel};
}

Choice choose_route(const Request& request, const Vetting& failure_of) {
  require_named_kernel(request);
  Choice choice;
  std::vector<Route> routes;
  std::vector<Refusal> closest;
  Cause closest_cause = Cause::elements;
  for (const KernelRow& kernel : kernel_table()) {
    if (kernel.architecture != request.target.architecture) continue;
    if (!request.kernel.empty() && kernel.name != request.kernel) continue;
    Route route;
    route.kernel = &kernel;
    if (const auto obstacle = build_route(request, route)) {
      choice.refused.push_back({kernel.name, obstacle->reason});
      if (obstacle->cause > closest_cause) closest.clear();
      closest_cause = std::max(closest_cause, obstacle->cause);
      if (obstacle->cause == closest_cause) closest.push_back(choice.refused.back());
    } else {
      routes.push_back(route);
    }
  }
  // Widening costs workspace, so it serves only what no kernel takes as it is.
  std::ranges::sort(routes, {}, [](const Route& route) {
    return std::tuple{route.a.widened || route.b.widened, route.cost.seconds, route.kernel};
  });
  for (const Route& route : routes) {
    const std::string failure =
        failure_of && request.kernel.empty() ? failure_of(*route.kernel) : "";
    if (failure.empty()) {
      choice.route = route;
      return choice;
    }
    choice.withdrawn.push_back(
        {route.kernel->name, text("it failed its first check on this device, where ", failure)});
    choice.refused.push_back(choice.withdrawn.back());
  }
  refuse_request(request, routes.empty() ? closest : choice.withdrawn);
}

}  // namespace polygemm::core
