#include "core/execute.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "core/overlap.hpp"

namespace polygemm::core {
namespace {

Matrix placed(Matrix matrix, void* workspace, std::size_t offset_bytes) {
  matrix.data = static_cast<std::byte*>(workspace) + offset_bytes;
  return matrix;
}

/// The operand as the kernel will read it.
Panel prepare(const Placement& placement, const Panel& source, const OperandRequest& operand,
              const OperandRoute& route, void* workspace) {
  if (!route.packs) return source;
  const Matrix packed = placed(route.packed, workspace, route.packed_offset_bytes);
  if (!operand.converts()) {
    // The codes move and the scales stay with the epilogue.
    convert(placement, {source.values, {}}, operand.used.element, packed, {}, route.recoding);
    return {packed, source.scales};
  }
  const Matrix scales = is_empty(route.scales)
                            ? Matrix{}
                            : placed(route.scales, workspace, route.scales_offset_bytes);
  convert(placement, source, operand.used.element, packed, scales, route.recoding);
  return {packed, row_scales_of(scales)};
}

ConstMatrix depth_slice(ConstMatrix panel, std::int64_t first, std::int64_t depth) {
  panel.data = static_cast<const std::byte*>(panel.data) +
               first * panel.col_stride * size_bytes(panel.element);
  panel.cols = std::min(depth, panel.cols - first);
  return panel;
}

void multiply_in_parts(const Placement& placement, const Route& route, const MultiplyStep& whole,
                       void* workspace) {
  const Matrix& d = whole.epilogue.d;
  auto* sums = static_cast<std::int32_t*>(placed({}, workspace, route.parts_offset_bytes).data);
  for (std::int64_t part = 0; part < route.parts; ++part) {
    MultiplyStep step{depth_slice(whole.a, part * route.part_depth, route.part_depth),
                      depth_slice(whole.b, part * route.part_depth, route.part_depth),
                      {}};
    step.epilogue.d = row_major(sums + part * d.batch * d.rows * d.cols, d.rows, d.cols)
                          .batched(d.batch, d.rows * d.cols);
    placement.backend().bind(*route.kernel, step, placement.queue())(step);
  }
  placement.backend().run(CombineStep{sums, route.parts, whole.epilogue}, placement.queue());
}

MultiplyStep step_of(const Problem& problem, Panel a, Panel b, bool swapped) {
  if (swapped) std::swap(a, b);
  Epilogue epilogue{problem.alpha, problem.beta, a.scales, b.scales, {}, {}};
  if (problem.beta != 0) epilogue.c = panel_of(swapped ? transposed(problem.c) : problem.c).values;
  epilogue.d = swapped ? transposed(problem.d) : problem.d;
  return {a.values, b.values, epilogue};
}

}  // namespace

MultiplyStep unpacked_step(const Problem& problem, bool swapped) {
  return step_of(problem, panel_of(problem.a), panel_of(transposed(problem.b)), swapped);
}

void convert(const Placement& placement, const Panel& source, Element element, const Matrix& codes,
             const Matrix& scales, Recoding recoding) {
  const Backend& backend = placement.backend();
  if (!is_empty(scales)) backend.run(ScaleStep{source, element, scales}, placement.queue());
  if (is_empty(codes)) return;
  backend.run(PackStep{source, row_scales_of(scales), element, codes, recoding}, placement.queue());
}

std::optional<SingleLaunch> execute(const Placement& placement, const Problem& problem,
                                    const Request& request, const Route& route, void* workspace) {
  if (problem.alpha == 0 || request.k() == 0) {
    Epilogue epilogue = step_of(problem, {}, {}, route.swapped).epilogue;
    epilogue.alpha = 0;
    placement.backend().run(CombineStep{nullptr, 0, epilogue}, placement.queue());
    return {};
  }
  const Allocation pooled(placement, workspace == nullptr ? route.workspace_bytes : 0);
  if (workspace == nullptr) workspace = pooled.data();

  const Panel a = prepare(placement, panel_of(problem.a), request.a, route.a, workspace);
  const Panel b =
      prepare(placement, panel_of(transposed(problem.b)), request.b, route.b, workspace);
  MultiplyStep step = step_of(problem, a, b, route.swapped);
  for (const OperandRoute* side : {&route.a, &route.b}) {
    if (side->recoding == Recoding::halved) step.epilogue.alpha *= 2;
  }
  if (route.parts > 1) {
    multiply_in_parts(placement, route, step, workspace);
    return {};
  }
  Launch launch = placement.backend().bind(*route.kernel, step, placement.queue());
  launch(step);
  if (route.workspace_bytes > 0) return {};
  return SingleLaunch{std::move(launch), step, route.swapped};
}

}  // namespace polygemm::core
