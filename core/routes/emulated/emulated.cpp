#include "core/routes/emulated/emulated.hpp"

#include <optional>
#include <utility>

#include "core/routes/direct/direct.hpp"
#include "core/routes/direct/operands.hpp"
#include "core/routes/emulated/layout.hpp"
#include "core/routes/emulated/scheme_run.hpp"
#include "core/steps/portable/spans.hpp"

namespace polygemm::core {

Handover Emulated::multiply(const Execution& execution, const Problem& problem,
                            const Handover& from) const {
  const SchemeRun run(execution.placement, problem, request_, scheme_,
                      execution.workspace + from.workspace_offset);
  TileSpans spans;
  if (scheme_.method.kind == Emulation::residues) {
    spans = run_in_residues(run);
  } else {
    run_in_floats(run, from);
  }
  if (scheme_.method.checks_range()) {
    return {run.is_refused(), from.workspace_offset + kept_bytes_of(scheme_), false,
            scheme_.overall.swapped ? transposed(spans) : spans};
  }
  Handover next = from;
  ++next.predicate.level;
  return next;
}

std::optional<SpanTile> Emulated::span_tile() const {
  const KernelDescriptor& kernel = *scheme_.product.kernel;
  const Extents& whole = scheme_.whole;
  const Extents& block = scheme_.block;
  const bool starts_at_tiles = (block.rows == whole.rows || block.rows % kernel.tile.m == 0) &&
                               (block.cols == whole.cols || block.cols % kernel.tile.n == 0);
  if (scheme_.method.is_emulated() || !scheme_.is_direct || !starts_at_tiles ||
      !takes_spans(request_, kernel))
    return {};
  SpanTile tile{kernel.tile.m, kernel.tile.n / 2, true};
  if (scheme_.overall.swapped) std::swap(tile.rows, tile.cols);
  return tile;
}

KernelRoutePtr Emulated::within(std::size_t limit_bytes) const {
  if (KernelRoutePtr same = KernelRoute::within(limit_bytes)) return same;
  const auto smaller = fitted_within(request_, scheme_, limit_bytes);
  return smaller ? std::make_shared<Emulated>(request_, std::move(*smaller)) : nullptr;
}

ChainsStep chains_of_all(const Problem& problem, const Request& request) {
  ChainsStep step{};
  step.epilogue = unscaled_epilogue_of(problem, false);
  const Matrix& d = problem.d;
  step.marks = {nullptr, Element::u8, d.rows, is_complex(request) ? 2 * d.cols : d.cols,
                0,       0,           d.batch};
  const Operand b = transposed(problem.b);
  step.sides = {numbers_of(problem.a, request.a.used, embedding_of(request, 0)),
                numbers_of(b, request.b.used, embedding_of(request, 1))};
  if (problem.alpha == 0) {
    step.sides[0].stored.cols = step.sides[1].stored.cols = 0;
    return step;
  }
  step.epilogue.a_scales = scaled_matrix_of(problem.a).scales;
  step.epilogue.b_scales = scaled_matrix_of(b).scales;
  return step;
}

void Emulated::scale_c(const Execution& execution, const Problem& problem) const {
  scale_c_in_double(execution, problem, scheme_.overall.swapped);
}

}  // namespace polygemm::core
