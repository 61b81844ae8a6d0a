#include "core/routes/describe.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <sstream>
#include <tuple>

#include "core/base/float_environment.hpp"
#include "core/base/layout.hpp"
#include "core/base/text.hpp"
#include "core/convert/non_finite.hpp"
#include "core/routes/emulated/describe.hpp"
#include "core/routes/emulated/scheme.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/guards.hpp"
#include "core/targets/array_timing.hpp"

namespace polygemm {
namespace core {
namespace {

std::string label_of(Evidence evidence) {
  constexpr std::array labels{"hardware", "sibling", "emulated", "compiled"};
  return labels.at(static_cast<std::size_t>(evidence));
}

bool is_on_the_cpu(const KernelDescriptor& kernel) {
  return kernel.backend == cpu_name || kernel.backend == systolic_name;
}

std::vector<std::string> decoding_steps(const Request& request, const Candidate& route) {
  std::vector<std::string> steps;
  std::string actions;
  for (const auto& [role, operand, side] :
       {std::tie("A", request.a, route.a), std::tie("B", request.b, route.b)}) {
    if (side.rounds_on_read && operand.used.scaled()) {
      steps.push_back(text("scale ", role, ": find the scales for ", to_string(operand.used)));
    }
    if (side.rounds_on_read)
      actions += text(", rounding ", role, " to ", name(operand.used.element));
    if (side.folding) actions += text(", folding in the block scales of ", role);
  }
  steps.push_back(text("multiply: in panels that are decoded as they are read", actions));
  if ((route.a.folding || route.b.folding) && route.arithmetic.accumulator == Element::f32) {
    steps.emplace_back(
        "guard: if a scale can take a number out of FP32's range, multiply in double instead");
  }
  return steps;
}

std::string describe_multiply(const Request& request, const Candidate& route) {
  const KernelDescriptor& kernel = *route.kernel;
  if (kernel.sequence.starts_from_c) {
    return "multiply: one chain of instructions over K, which starts from C if alpha and beta are "
           "1 and nothing is scaled";
  }
  const Tile& tile = kernel.tile;
  return text("multiply: ", tile.m, "x", tile.n, "x", tile.k, " tiles",
              tile.cluster_m > 1 ? text(" in clusters of ", tile.cluster_m) : "",
              tile.per_block > 1 ? ", one for each warp" : "",
              request.is_listed ? ", from a list that the device reads" : "",
              !route.swapped ? ""
              : kernel.is(KernelKind::weight_only) || kernel.is(KernelKind::sparse)
                  ? ", as the transpose"
                  : ", as the transpose because D is column-major",
              kernel.is(KernelKind::sparse) ? ", by 2:4 sparse instructions" : "",
              kernel.is(KernelKind::weight_only) ? ", widening the weights in registers" : "",
              kernel.scales.encoding != ScaleEncoding::none ? ", with block scales" : "",
              request.output == Element::f64 && route.slices == 1 ? ", finished in double" : "");
}

/// What a CPU that stands in for a device does not know of it.
void add_model_warnings(const Target& target, const Candidate& route,
                        std::vector<std::string>& warnings) {
  const Arithmetic& arithmetic = route.arithmetic;
  if (target.chip != nullptr && arithmetic.rule != Arithmetic::Rule::integer) {
    warnings.emplace_back(
        "no public record gives a TPU's rounding, so the last bits are the model's own");
  }
  if (target.stand_in.empty() && !is_a_chain(target)) return;
  if (arithmetic.basis != Arithmetic::Basis::captured) {
    warnings.push_back(text("the rounding of ", target.architecture,
                            arithmetic.basis == Arithmetic::Basis::published
                                ? " follows a published model"
                                : " is assumed",
                            ", and is unverified on hardware"));
  }
  if (is_a_chain(target) && strictest_accuracy(*route.kernel) == fast) {
    warnings.push_back(
        text("the bare chain keeps ", arithmetic.aligned_bits,
             " bits of its sums; name a kernel to see them promoted, as standard has it"));
  }
}

void describe_pack(const char* role, const OperandRequest& operand, const OperandFeed& route,
                   std::vector<std::string>& steps) {
  if (operand.original) {
    steps.push_back(text("quantize ", role, ": round ", to_string(operand.original->second), " to ",
                         to_string(operand.used)));
  }
  if (route.block_scales.is_used()) steps.push_back(text("pack the scales of ", role));
  if (route.positions.is_used()) steps.push_back(text("pack the positions of ", role));
  if (!route.packed.is_used()) return;
  const Matrix& packed = route.packed.matrix;
  if (route.row_scales.is_used() && !route.folding) {
    steps.push_back(text("scale ", role, ": find the scales for ", to_string(operand.used)));
  }
  std::string actions;
  if (operand.converts()) {
    actions += text("round ", to_string(operand.stored), " to ", to_string(operand.used), ", ");
  }
  if (route.folding) {
    actions += text("widen to ", name(packed.element), " with the block scales folded in",
                    route.folding->leaves_row_scales ? " but for one a row, " : ", ");
  } else if (route.recoding == Recoding::halved) {
    actions += text("halve exactly to ", name(packed.element), ", ");
  } else if (is_in_parts(route.recoding)) {
    actions +=
        text(route.narrowed ? "narrow to tf32, " : "", "split into ", tf32_parts, " bf16 parts, ");
  } else if (packed.element != operand.used.element) {
    actions += text(route.narrowed ? "narrow" : "widen", " to ", name(packed.element), ", ");
  }
  if (core::runs_down_columns(operand.panel) && !core::runs_down_columns(packed)) {
    actions += "transpose to K-major, ";
  }
  steps.push_back(text("pack ", role, ": ", actions, "align"));
}

std::vector<std::string> steps_of(const Request& request, const Candidate& route) {
  if (request.m() * request.n() * request.batch == 0) return {};
  if (request.k() == 0) return {"combine: scale C by beta, as K is zero"};
  if (route.scheme) return steps_in_panels(request, route);
  if (route.kernel->is(KernelKind::decoding)) return decoding_steps(request, route);
  std::vector<std::string> steps;
  describe_pack("A", request.a, route.a, steps);
  describe_pack("B", request.b, route.b, steps);
  steps.push_back(describe_multiply(request, route));
  if (route.slices > 1) {
    steps.push_back(text("combine: add the ", name(route.sums.matrix.element), " sums of ",
                         route.slices, " slices of K, in order"));
  }
  if (route.fallback) {
    steps.push_back(text("guard: if ",
                         guards_small_numbers(route) ? "a number is small enough to be flushed"
                                                     : "a row's scales spread too far",
                         ", take ", route.fallback->kernel->name, " instead"));
  }
  if (has_last_resort(request, route.fallback ? *route.fallback : route, 1) ||
      (route.kernel->is(KernelKind::weight_only) &&
       route.kernel->scales.encoding == ScaleEncoding::e8m0)) {
    steps.emplace_back(
        "guard: if a scale takes a number out of the kernel's range, multiply in double instead, "
        "far more slowly");
  }
  return steps;
}

std::vector<std::string> warnings_of(const Request& request, const Choice& choice) {
  const Candidate& route = choice.route;
  std::vector<std::string> warnings;
  warnings.reserve(choice.withdrawn.size());
  for (const Refusal& withdrawn : choice.withdrawn) {
    warnings.push_back(text(withdrawn.kernel, " is withdrawn: ", withdrawn.reason));
  }
  const double flushed_below = std::max(route.bound.a_flushed_below, route.bound.b_flushed_below);
  if (flushed_below > 0) {
    warnings.push_back(text("elements smaller than ", flushed_below,
                            " may be flushed to zero; the bound says so, and standard keeps them"));
  }
  const auto needs_f64 = [](const OperandFeed& side) {
    return side.folding && side.native.element == Element::f64;
  };
  if ((needs_f64(route.a) || needs_f64(route.b)) && request.a.used.element != Element::f64 &&
      request.b.used.element != Element::f64) {
    warnings.emplace_back(is_a_chain(request.target)
                              ? "a bare chain cannot apply these block scales, so they are widened "
                                "to f64; name a kernel to see a GPU's rounding"
                              : "no kernel here applies these block scales to these elements, so "
                                "they are widened to f64 "
                                "and run at its speed");
  }
  if (route.may_wrap) {
    warnings.push_back(
        text("at K = ", request.k(),
             " a sum can exceed i32 and wrap modulo 2^32; an f64 output stays exact"));
  }
  if (route.a.narrowed || route.b.narrowed) {
    warnings.emplace_back("f32 is narrowed to tf32, as the accuracy allows; the bound includes it");
  }
  if (route.scheme && route.scheme->method.parts == 1) {
    warnings.push_back(text("the operands are narrowed to ", name(route.scheme->method.element),
                            ", as the tolerance allows; the bound includes it"));
  }
  if (request.output_is_scattered && !is_on_the_cpu(*route.kernel) &&
      !route.kernel->is(KernelKind::weight_only)) {
    warnings.emplace_back(
        "D has no unit stride, so its stores do not coalesce and are slower than predicted");
  }
  add_model_warnings(request.target, route, warnings);
  return warnings;
}

Format peak_format_of(const Request& request, const Candidate& route) {
  const Element a = component_of(request.a.used.element);
  const Element b = component_of(request.b.used.element);
  if (const systolic::Chip* chip = request.target.chip) {
    if (terms_per_cell(*chip, request.a.used, request.b.used) == 1) return {chip->element};
    return is_integer(a) ? i8 : e4m3;
  }
  if (!route.scheme || route.scheme->method.kind == Emulation::off) return multiplied_format(route);
  const Format own{size_bits(a) < size_bits(b) ? b : a};
  return request.target.peak_of(own) > 0 ? own : multiplied_format(route);
}

Format block_format_of(const KernelDescriptor& kernel) {
  const Format plain{kernel.elements.front().element};
  const ScaleFeed& feed = kernel.scales;
  return feed.encoding == ScaleEncoding::none
             ? plain
             : plain.per_block(feed.second_rows, feed.depth, feed.encoding);
}

}  // namespace

Plan describe(const Request& request, const Choice& choice) {
  const Candidate& route = choice.route;
  const KernelDescriptor& kernel = *route.kernel;
  const OperandFeed& first = route.swapped ? route.b : route.a;
  const OperandFeed& second = route.swapped ? route.a : route.b;
  std::vector<std::string> steps = steps_of(request, route);
  add_non_finite_steps(request, steps);
  if (choice.is_tuned) steps.emplace_back("tuned: the kernel is that of the tuning file");
  const Format peak_format = peak_format_of(request, route);
  const double peak = request.target.peak_of(peak_format);
  const double bandwidth = peak > 0 ? request.target.info->memory_bytes_per_second : 0;
  return {.backend = std::string(request.target.running_backend()),
          .target = std::string(request.target.name),
          .kernel = kernel.name,
          .instruction = with_elements(kernel.instruction, first.native, second.native),
          .evidence = label_of(kernel.evidence),
          .a_format = request.a.used,
          .b_format = request.b.used,
          .rounding = request.rounding,
          .accuracy = request.accuracy,
          .emulation = route.scheme ? route.scheme->method.kind : Emulation::off,
          .products = route.scheme ? route.scheme->method.products() : 1,
          .steps = steps,
          .warnings = warnings_of(request, choice),
          .refused = choice.refused,
          .error_bound = route.bound,
          .workspace_bytes = route.workspace_bytes,
          .tile_efficiency = route.cost.tile_efficiency,
          .wave_efficiency = route.cost.wave_efficiency,
          .arithmetic_intensity = route.cost.arithmetic_intensity,
          .peak_format = peak_format,
          .peak = peak,
          .ridge = bandwidth > 0 ? peak / bandwidth : 0,
          .limited_by_memory = route.cost.limited_by_memory,
          .predicted_seconds = route.cost.seconds};
}

KernelInfo describe(const KernelDescriptor& kernel) {
  KernelInfo info{
      .name = kernel.name,
      .backend = std::string(kernel.backend),
      .targets = {},
      .instruction = with_elements(kernel.instruction, kernel.elements[0], kernel.elements[0]),
      .evidence = label_of(kernel.evidence),
      .elements = {},
      .accuracy = strictest_accuracy(kernel),
      .tile_m = kernel.tile.m,
      .tile_n = kernel.tile.n,
      .tile_k = kernel.tile.k,
      .block_format = block_format_of(kernel),
      .takes_groups = kernel.is(KernelKind::grouped),
      .takes_sparse = kernel.is(KernelKind::sparse)};
  for (const Target& target : catalogue()) {
    if (target.architecture == kernel.architecture) info.targets.emplace_back(target.name);
  }
  for (const NativeElement& native : kernel.elements) info.elements.push_back(native.element);
  return info;
}

}  // namespace core

std::string Plan::explain() const {
  const core::DefaultFloatEnvironment environment;
  std::ostringstream out;
  out << std::setprecision(3);
  const auto line = [&](const char* label) -> std::ostream& {
    return out << std::left << std::setw(13) << label;
  };
  line("product") << to_string(a_format) << " x " << to_string(b_format) << " at accuracy "
                  << to_string(accuracy)
                  << (emulation == Emulation::off ? "" : ", emulated by " + to_string(emulation))
                  << '\n';
  line("kernel") << kernel << " on " << target << " (" << backend << "; evidence: " << evidence
                 << ")\n";
  line("instruction") << instruction << '\n';
  for (const std::string& step : steps) line("step") << step << '\n';
  line("error bound") << error_bound.relative << " (|alpha||A||B| + |beta||C|) + "
                      << error_bound.output_rounding << " |D| + underflow"
                      << (error_bound.a_flushed_below + error_bound.b_flushed_below > 0
                              ? " + flushed terms\n"
                              : "\n");
  line("workspace") << workspace_bytes << " bytes\n";
  line("efficiency") << 100 * tile_efficiency << "% of tiles, " << 100 * wave_efficiency
                     << "% of waves\n";
  if (peak > 0) {
    line("peak") << core::text(std::round(peak / 1e11) / 10) << " TFLOP/s of "
                 << to_string(peak_format);
    if (ridge > 0) out << ", which needs " << std::llround(ridge) << " operations per byte";
    out << '\n';
  }
  line("predicted") << predicted_seconds << " s, limited by "
                    << (limited_by_memory ? "memory" : "math") << " at "
                    << std::llround(arithmetic_intensity) << " operations per byte\n";
  for (const std::string& warning : warnings) line("warning") << warning << '\n';
  // Kernels of one family refuse for one reason, and stand together in the table.
  for (std::size_t first = 0, end = 0; first < refused.size(); first = end) {
    while (end < refused.size() && refused[end].reason == refused[first].reason) ++end;
    line("refused") << refused[first].kernel;
    if (end - first > 1) out << " and " << end - first - 1 << " more";
    out << ": " << refused[first].reason << '\n';
  }
  return out.str();
}

}  // namespace polygemm
