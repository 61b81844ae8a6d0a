#include "core/planner.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <optional>

#include "backends/common/layout.hpp"
#include "backends/common/tiling.hpp"
#include "core/text.hpp"
#include "polygemm/detail/codec.hpp"

namespace polygemm::core {
namespace {

using common::ceil_div;
using common::round_up;
using Level = Accuracy::Level;

// A multiple of every kernel's alignment, and a whole cache line.
constexpr std::int64_t packed_row_alignment_bytes = 128;
constexpr std::int64_t least_packed_row_bytes = 16;
constexpr std::size_t region_alignment_bytes = 256;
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
  // Comparing biases keeps normal numbers normal, which the error bound relies on.
  return w.fraction_bits >= n.fraction_bits && w.bias >= n.bias;
}

std::optional<Obstacle> choose_element(const char* role, const OperandRequest& operand,
                                       const Request& request, const KernelRow& kernel,
                                       OperandRoute& route) {
  const Element element = operand.used.element;
  auto native = std::ranges::find(kernel.elements, element, &NativeElement::element);
  if (native == kernel.elements.end()) {
    native = std::ranges::find_if(kernel.elements, [&](const NativeElement& candidate) {
      return holds_exactly(candidate.element, element);
    });
  }
  if (native != kernel.elements.end()) {
    route.native = *native;
    return std::nullopt;
  }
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

std::optional<Obstacle> check_summation(const Request& request, const KernelRow& kernel) {
  const bool integers = is_integer(request.a.used.element) && is_integer(request.b.used.element);
  if (integers && kernel.summation.kind != Summation::Kind::integer) {
    return Obstacle{Cause::elements, "integer products must be exact, and its sums round"};
  }
  const Level level = request.accuracy.level;
  if (level == Level::reproducible && request.output != Element::i32) {
    return Obstacle{Cause::accuracy,
                    "its bits may differ from other backends'; this release is reproducible only "
                    "for an i32 output, but every level repeats its bits on one device"};
  }
  const Level strictest = strictest_accuracy(kernel).level;
  if (level == Level::pedantic && strictest != Level::pedantic) {
    return Obstacle{Cause::accuracy, "its sums truncate, and pedantic needs IEEE rounding"};
  }
  if (level == Level::standard && strictest == Level::fast) {
    return Obstacle{Cause::accuracy, text("its sums keep ", kernel.summation.aligned_bits,
                                          " bits and are never promoted, which needs fast")};
  }
  return std::nullopt;
}

std::size_t reserve(Route& route, double bytes) {
  // The cap keeps absurd requests from overflowing; no allocation that large can succeed.
  const std::size_t offset = route.workspace_bytes;
  route.workspace_bytes +=
      round_up(static_cast<std::size_t>(std::min(bytes, 0x1p60)), region_alignment_bytes);
  return offset;
}

bool is_read_in_place(const OperandRequest& operand, const OperandRoute& route, const Feed& feed) {
  const bool rounded_by_load =
      feed.rounds_f32 && operand.stored == f32 &&
      (operand.used == f32 || operand.used == Format{route.native.element});
  if (operand.converts() && !rounded_by_load) return false;
  if (feed.any_layout) return true;
  if (operand.stored.element != route.native.element && !rounded_by_load) return false;
  return common::has_aligned_rows(operand.panel, feed.alignment_bytes) ||
         (feed.rows_may_be_contiguous &&
          common::has_aligned_rows(transposed(operand.panel), feed.alignment_bytes));
}

void lay_out_pack(const OperandRequest& operand, OperandRoute& side, Route& route) {
  const Feed& feed = route.kernel->feed;
  const ConstMatrix& panel = operand.panel;
  side.packs = panel.rows * panel.cols > 0 && !is_read_in_place(operand, side, feed);
  if (!side.packs) return;

  const bool keeps_element = feed.any_layout && size_bytes(operand.used.element) > 0;
  const Element element = keeps_element ? operand.used.element : side.native.element;
  const int bytes = size_bytes(element);
  // Keeping the source's contiguous axis spares a transposition.
  const bool down_columns =
      (feed.any_layout || feed.rows_may_be_contiguous) && common::runs_down_columns(panel);
  const std::int64_t lines = down_columns ? panel.cols : panel.rows;
  const std::int64_t line_bytes = (down_columns ? panel.rows : panel.cols) * bytes;
  const std::int64_t leading =
      round_up(line_bytes, line_bytes < packed_row_alignment_bytes ? least_packed_row_bytes
                                                                   : packed_row_alignment_bytes) /
      bytes;
  side.packed = {nullptr,
                 element,
                 panel.rows,
                 panel.cols,
                 down_columns ? 1 : leading,
                 down_columns ? leading : 1,
                 panel.batch,
                 panel.batch > 1 ? lines * leading : 0};
  side.packed_offset_bytes =
      reserve(route, static_cast<double>(panel.batch * lines * leading * bytes));
  if (operand.converts() && operand.used.scaled()) {
    const std::int64_t rows = operand.used.block.rows == 1 ? panel.rows : 1;
    side.scales = {nullptr, Element::f32, rows, 1, 1, 1, panel.batch, rows};
    side.scales_offset_bytes =
        reserve(route, static_cast<double>(panel.batch * rows * size_bytes(Element::f32)));
  }
}

void split_long_integer_sums(const Request& request, Route& route) {
  const Summation& summation = route.kernel->summation;
  if (summation.kind != Summation::Kind::integer) return;
  const auto magnitude = [](const OperandRequest& operand) {
    const Element element = operand.used.element;
    return std::max(detail::largest_value(element), -detail::lowest_value(element));
  };
  const auto safe_depth = static_cast<std::int64_t>(std::numeric_limits<std::int32_t>::max() /
                                                    (magnitude(request.a) * magnitude(request.b)));
  if (request.k() <= safe_depth) return;
  route.may_wrap = request.output == Element::i32;
  if (route.may_wrap || summation.accumulator != Element::i32) return;
  route.part_depth = safe_depth / route.kernel->tile.k * route.kernel->tile.k;
  route.parts = ceil_div(request.k(), route.part_depth);
  route.parts_offset_bytes =
      reserve(route, static_cast<double>(route.parts) * size_bytes(Element::i32) *
                         static_cast<double>(request.batch * request.m() * request.n()));
}

/// Fills in `route` for its kernel.
std::optional<Obstacle> build_route(const Request& request, Route& route) {
  const KernelRow& kernel = *route.kernel;
  auto a_obstacle = choose_element("A", request.a, request, kernel, route.a);
  auto b_obstacle = choose_element("B", request.b, request, kernel, route.b);
  if (b_obstacle && (!a_obstacle || b_obstacle->cause < a_obstacle->cause)) return b_obstacle;
  if (a_obstacle) return a_obstacle;
  if (auto obstacle = check_summation(request, kernel)) return obstacle;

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
  lay_out_pack(request.a, route.a, route);
  lay_out_pack(request.b, route.b, route);
  split_long_integer_sums(request, route);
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
           "); it runs on sm_90 GPUs and on the host");
  }
  std::string reasons;
  for (const Refusal& refusal : closest) {
    if (reasons.find(refusal.reason) == std::string::npos) {
      reasons += text(" ", refusal.kernel, ": ", refusal.reason, ".");
    }
  }
  const auto is_wide = [](const OperandRequest& operand) {
    return operand.used.element == Element::f32 || operand.used.element == Element::f64;
  };
  const bool only_on_host =
      target.architecture != "host" && request.kernel.empty() &&
      (is_wide(request.a) || is_wide(request.b) || request.accuracy == pedantic);
  refuse("no kernel for ", target.name, " multiplies ", to_string(request.a.used), " by ",
         to_string(request.b.used), " at accuracy ", to_string(request.accuracy), ".",
         only_on_host ? " This release has no GPU kernels for f32, f64 or pedantic yet: run on the "
                        "CPU, or name a narrower operand format."
                      : "",
         reasons);
}

}  // namespace

Accuracy strictest_accuracy(const KernelRow& kernel) {
  const Summation& summation = kernel.summation;
  if (summation.kind != Summation::Kind::truncating) return pedantic;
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

Choice choose_route(const Request& request) {
  require_named_kernel(request);
  Choice choice;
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
    } else if (choice.route.kernel == nullptr || route.cost.seconds < choice.route.cost.seconds) {
      choice.route = route;
    }
  }
  if (choice.route.kernel == nullptr) refuse_request(request, closest);
  return choice;
}

}  // namespace polygemm::core
