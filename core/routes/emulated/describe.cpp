#include "core/routes/emulated/describe.hpp"

#include <tuple>

#include "core/base/text.hpp"
#include "core/base/tiling.hpp"
#include "core/routes/emulated/scheme.hpp"

namespace polygemm::core {
namespace {

std::string pack_step(const Scheme& scheme) {
  const Method& method = scheme.method;
  if (method.kind == Emulation::parts) {
    return text("pack: scale each row by a power of two, and ",
                method.parts == 2 ? "split it into two " : "round it to ", name(method.element),
                method.parts == 2 ? " parts" : "");
  }
  if (method.kind == Emulation::off) {
    return text("pack: ", scheme.reads_first_in_place ? "one operand" : "both operands", " as ",
                name(scheme.product.b.native.element));
  }
  return text("pack: round each row to integers, and take their residues under ",
              method.least_moduli, " moduli",
              method.most_moduli > method.least_moduli
                  ? text(", or up to ", method.most_moduli, " if the data needs them")
                  : "");
}

std::string multiply_step(const Scheme& scheme) {
  const Method& method = scheme.method;
  const Extents& whole = scheme.whole;
  const Extents& panel = scheme.panel;
  const std::int64_t panels = ceil_div(whole.batch, panel.batch) *
                              ceil_div(whole.rows, panel.rows) * ceil_div(whole.cols, panel.cols);
  const Tile& tile = scheme.product.kernel->tile;
  return text("multiply: ", tile.m, "x", tile.n, "x", tile.k, " tiles",
              panels > 1 ? text(" in ", panels, " panels of ", panel.rows, "x", panel.cols) : "",
              method.is_fused ? ", with three products in one kernel"
              : method.run_depth > 0
                  ? text(", summing the high parts in runs of ", method.run_depth)
              : scheme.reduces_in_kernel() ? ", reducing the sums in the epilogue"
                                           : "");
}

}  // namespace

std::vector<std::string> steps_in_panels(const Request& request, const Candidate& route) {
  const Scheme& scheme = *route.scheme;
  const Method& method = scheme.method;
  std::vector<std::string> steps;
  for (const auto& [role, operand, side] :
       {std::tie("A", request.a, route.a), std::tie("B", request.b, route.b)}) {
    if (side.quantized[0].is_used())
      steps.push_back(text("quantize ", role, ": round it to ", to_string(operand.used)));
  }
  if (is_complex(request)) {
    steps.push_back(text("embed: as a real product of ", scheme.whole.rows, "x", scheme.whole.cols,
                         "x", scheme.whole.depth));
  }
  if (method.is_emulated()) steps.emplace_back("survey: profile each row of A and column of B");
  steps.push_back(pack_step(scheme));
  steps.push_back(multiply_step(scheme));
  if (method.kind == Emulation::residues) {
    steps.emplace_back("combine: reconstruct each sum from its residues, and finish in double");
  } else if (!scheme.is_direct) {
    steps.emplace_back("combine: finish the sums in double");
  }
  if (method.guards_elements) {
    steps.emplace_back(
        "guard: sum an element term by term in double, more slowly, if its row or column is not "
        "finite, or if residues would be less accurate than that");
  } else if (route.fallback) {
    steps.push_back(text("guard: take ", route.fallback->kernel->name,
                         " instead if any number is not finite, is subnormal or could overflow, "
                         "if a row spreads too far, or if the native product could be exact or "
                         "clearly more accurate"));
  }
  return steps;
}

}  // namespace polygemm::core
