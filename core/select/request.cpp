#include "core/select/request.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>

#include "core/base/layout.hpp"
#include "core/base/text.hpp"
#include "core/convert/non_finite.hpp"
#include "core/convert/quantizer.hpp"
#include "core/operands/validation.hpp"
#include "core/steps/scale_windows.hpp"
#include "core/steps/staged_tile.hpp"

namespace polygemm::core {
namespace {

template <auto Parse>
auto from_environment(const char* variable) {
  static const auto value = [&]() -> std::optional<decltype(Parse(""))> {
    const char* spelling = std::getenv(variable);
    if (spelling == nullptr || *spelling == '\0') return {};
    try {
      return Parse(spelling);
    } catch (const Error& error) {
      throw_invalid_argument(variable, ": ", error.what());
    }
  }();
  return value;
}

Emulation default_emulation() {
  return from_environment<parse_emulation>("POLYGEMM_EMULATION").value_or(Emulation::automatic);
}

bool parse_switch(std::string_view spelling) {
  if (spelling != "on" && spelling != "off")
    throw_invalid_argument("it is '", spelling, "'; use on or off");
  return spelling == "on";
}

/// A caller who asks the CPU for a GPU's rounding, and names no accuracy, gets that GPU's plain FP8
/// instruction without promotion.
Accuracy default_accuracy(const Target& target, const Format& a, const Format& b) {
  if (const auto accuracy = from_environment<parse_accuracy>("POLYGEMM_ACCURACY")) return *accuracy;
  const auto is_narrow = [](const Format& format) {
    return size_bytes(format.element) <= 1 && !is_integer(format.element) &&
           !has_block_scales(format);
  };
  return is_a_chain(target) && is_narrow(a) && is_narrow(b) ? fast : standard;
}

OperandRequest operand_request(const Operand& operand, const Format& used, const Rounding& rounding,
                               bool may_be_guarded, bool is_embedded) {
  const auto outline = [](ConstMatrix matrix) {
    matrix.data = alignment_of(matrix.data);
    return without_unused_strides(matrix);
  };
  const ConstMatrix values = outline(operand.values);
  if (is_embedded) return {values, {}, operand.format, used, {}, operand.is_conjugated};
  // The last resort in double needs both operands in the formats that the product uses, and a pack
  // cannot round to one sub-byte element on the way to another. Both cases are quantised first.
  if (used == operand.format || (is_a_pack(operand.format, used, rounding) && !may_be_guarded &&
                                 size_bytes(used.element) > 0)) {
    return {values, has_block_scales(used) ? outline(operand.scales) : ConstMatrix{},
            operand.format, used};
  }
  const MutableOperand quantized = preferred_layout(used, values.rows, values.cols, values.batch);
  return {outline(quantized.values), outline(quantized.scales), used, used,
          std::pair{values, operand.format}};
}

void note_residues(const Operand& operand, OperandRequest& request) {
  if (!has_residues(operand) || request.used != operand.format) return;
  request.kept_planes = operand.residues.planes.batch;
  request.are_kept_normwise = operand.residues.is_normwise;
}

bool is_scattered(const Matrix& d) {
  return d.rows * d.cols > 1 && (d.rows == 1 || d.row_stride != 1) &&
         (d.cols == 1 || d.col_stride != 1);
}

bool has_plain_output(const Problem& problem) {
  const auto is_plain = [&](const ConstMatrix& matrix) {
    const auto address = reinterpret_cast<std::uintptr_t>(matrix.data);
    return matrix.element == problem.d.element &&
           address % std::max(size_bytes(matrix.element), 1) == 0;
  };
  return is_plain(problem.d) && (problem.beta == 0 || is_plain(problem.c));
}

bool needs_own_epilogue_step(const Problem& problem) {
  if (!is_complex(problem.d.element)) return false;
  const ConstMatrix c = runs_down_columns(problem.d) ? transposed(problem.c) : problem.c;
  return problem.alpha.imag != 0 || problem.beta.imag != 0 ||
         (problem.beta != 0 && c.cols > 1 && c.col_stride != 1);
}

}  // namespace

void name_kernel(const std::string& spelling, Request& request) {
  const std::size_t slash = spelling.find('/');
  request.kernel = spelling.substr(0, slash);
  request.splits = 0;
  request.asks_for_stream_k = !request.kernel.empty() && spelling == request.kernel + "/stream";
  request.asks_for_strassen = !request.kernel.empty() && spelling == request.kernel + "/strassen";
  if (slash == std::string::npos || request.asks_for_stream_k || request.asks_for_strassen) return;
  constexpr std::int64_t most_splits = 1 << 20;
  const char* const end = spelling.data() + spelling.size();
  const auto [stop, error] = std::from_chars(&spelling[slash + 1], end, request.splits);
  if (slash == 0 || error != std::errc{} || stop != end || request.splits < 1 ||
      request.splits > most_splits)
    throw_invalid_argument("the kernel is '", spelling,
                           "'; use a name, NAME/stream, NAME/strassen, or NAME/COUNT for 1 to ",
                           most_splits, " slices of K");
}

bool hides_non_finite(const OperandRequest& operand) {
  if (operand.original) return hides_non_finite(operand.original->second, operand.used);
  return operand.converts() && hides_non_finite(operand.stored, operand.used);
}

Accuracy accuracy_of(const Problem& problem, const Options& options, const Target& target) {
  if (options.accuracy) return *options.accuracy;
  return default_accuracy(target, a_format_of(problem, options), b_format_of(problem, options));
}

bool takes_triangles(const KernelDescriptor& kernel) {
  return kernel.is(KernelKind::strided) &&
         takes_triangles(kernel.strided, kernel.first_element.element,
                         kernel.elements.front().element);
}

double computed_share(const Request& request, const KernelDescriptor& kernel) {
  if (!request.needs_only_lower || !kernel.has(Extension::spans) || kernel.backend == cpu_name ||
      kernel.backend == systolic_name || takes_triangles(kernel) || request.m() == 0)
    return 1;
  const double tile_side = std::max(kernel.tile.m * kernel.tile.cluster_m, kernel.tile.n);
  const double share = (1 + tile_side / static_cast<double>(request.m())) / 2;
  // Less would not pay for the launch that writes the spans.
  constexpr double most_share = 0.7;
  return share <= most_share ? share : 1;
}

bool allows_vendor(const Options& options) {
  return options.vendor_library.value_or(
      from_environment<parse_switch>("POLYGEMM_VENDOR_LIBRARY").value_or(true));
}

Emulation emulation_of(const Options& options) {
  return options.emulation ? *options.emulation : default_emulation();
}

Request request_of(const Problem& problem, const Options& options, const Target& target) {
  const Format a = a_format_of(problem, options);
  const Format b = b_format_of(problem, options);
  require_dense("A", problem.a.format.sparse() ? problem.a.format : a);
  require_dense("B", problem.b.format.sparse() ? problem.b.format : b);
  const Accuracy accuracy = accuracy_of(problem, options, target);
  if (accuracy.is_normwise && accuracy != normwise() &&
      accuracy.level != Accuracy::Level::tolerance)
    throw_invalid_argument("only standard and a tolerance can be normwise; use pg::normwise");
  if (accuracy.level == Accuracy::Level::tolerance && !(accuracy.tolerance > 0)) {
    throw_invalid_argument("the tolerance is ", accuracy.tolerance, ", but must be positive");
  }
  const bool is_embedded = is_complex(problem.d.element);
  Request request{.a = operand_request(problem.a, a, options.rounding,
                                       b.scale == ScaleEncoding::e8m0, is_embedded),
                  .b = operand_request(transposed(problem.b), b, options.rounding,
                                       a.scale == ScaleEncoding::e8m0, is_embedded),
                  .batch = problem.d.batch,
                  .output = problem.d.element,
                  .output_runs_down_columns = runs_down_columns(problem.d),
                  .output_is_scattered = is_scattered(problem.d),
                  .output_is_interleaved = problem.d.batch > 1 && problem.d.batch_stride == 1,
                  .has_plain_output = has_plain_output(problem),
                  .accuracy = accuracy,
                  .workspace_limit_bytes = options.workspace.bytes,
                  .target = target,
                  .kernel = {},
                  .rounding = options.rounding,
                  .emulation = emulation_of(options),
                  .needs_own_epilogue_step = needs_own_epilogue_step(problem),
                  .is_alpha_near_one = is_near_one(problem.alpha.real),
                  .needs_only_lower = problem.needs_only_lower,
                  .half = problem.half,
                  .allows_vendor = allows_vendor(options)};
  name_kernel(options.kernel, request);
  note_residues(problem.a, request.a);
  note_residues(transposed(problem.b), request.b);
  return request;
}

}  // namespace polygemm::core
