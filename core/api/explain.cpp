// A plan in words.
#include <array>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "core/base/float_environment.hpp"
#include "core/base/text.hpp"
#include "polygemm/plan.hpp"

namespace polygemm {

std::string to_string(PlanStep::Kind kind) {
  constexpr std::array names{"offload",       "gather",          "each_group",
                             "expand",        "prune",           "check_finite",
                             "quantize",      "find_scales",     "pack",
                             "pack_metadata", "embed",           "row_statistics",
                             "multiply",      "scaled_multiply", "split_k_reduction",
                             "combine",       "subnormal_guard", "guard",
                             "post_ops",      "tuned",           "stack",
                             "routine"};
  static_assert(names.size() == static_cast<std::size_t>(PlanStep::Kind::routine) + 1);
  return names.at(static_cast<std::size_t>(kind));
}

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
  line("error bound") << error_bound.relative << " (|alpha|"
                      << (error_bound.is_normwise ? " norm(row of A) norm(column of B)" : "|A||B|")
                      << " + |beta||C|) + " << error_bound.output_rounding << " |D| + underflow"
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
  // Kernels of one family are adjacent in the table and refuse for one reason, so they share a
  // line.
  for (std::size_t first = 0, end = 0; first < refused.size(); first = end) {
    while (end < refused.size() && refused[end].reason == refused[first].reason) ++end;
    line("refused") << refused[first].kernel;
    if (end - first > 1) out << " and " << end - first - 1 << " more";
    out << ": " << refused[first].reason << '\n';
  }
  return out.str();
}

}  // namespace polygemm
