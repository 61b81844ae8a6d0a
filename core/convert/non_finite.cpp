#include "core/convert/non_finite.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/operands/scales.hpp"
#include "core/steps/portable/scale_rules.hpp"

namespace polygemm::core {

void mark_rows(const Placement& placement, const Source& source, const Matrix& marked,
               std::uint64_t code, std::int32_t rows_per_mark) {
  placement.backend().run(
      ScaleStep{source, marked.element, marked, ScaleStep::Goal::marks, code, rows_per_mark},
      placement.queue());
}

std::vector<float> largest_magnitudes(const Placement& placement, const Source& source,
                                      ScaleStep::Goal goal, bool by_rows) {
  const ConstMatrix& values = source.matrix.values;
  const std::int64_t rows = by_rows ? values.rows : 1;
  const std::int64_t batch = by_rows ? values.batch : 1;
  std::vector<float> largest(rows * batch);
  const std::size_t bytes = largest.size() * sizeof(float);
  const GpuBackend* const gpu = placement.gpu();
  const auto search_in = [&](void* data) {
    const Matrix found{data, Element::f32, rows, 1, 1, 1, batch, rows};
    placement.backend().run(FillStep{found, 0}, placement.queue());
    placement.backend().run(ScaleStep{source, Element::f32, found, goal}, placement.queue());
    if (gpu != nullptr) gpu->copy(largest.data(), data, bytes, placement.queue());
  };
  if (gpu == nullptr) {
    search_in(largest.data());
    return largest;
  }
  try {
    search_in(Allocation(placement, bytes).data());
  } catch (const NoWorkspace&) {
    gpu->with_pinned_memory(bytes, search_in);
  }
  return largest;
}

bool hides_non_finite(const Format& from, const Format& to) {
  return (detail::has_nan(from.element) || from.scaled()) && !detail::has_nan(to.element) &&
         !scale_turns_nan(to.element, to.block.rows == 1);
}

bool can_wait(const Placement& placement) {
  return placement.gpu() == nullptr || !placement.backend().may_replay(placement.queue());
}

void require_finite(const Placement& placement, const Source& source, const char* role, KAxis axis,
                    const Format& format, const char* remedy) {
  const ConstMatrix& values = source.matrix.values;
  if (is_empty(values)) return;
  if (!can_wait(placement)) {
    throw_unsupported("a captured graph could not report it if ", role,
                      " had a NaN or an infinity, which ", to_string(format), " cannot store; ",
                      remedy);
  }
  constexpr auto goal = ScaleStep::Goal::largest;
  if (std::isfinite(largest_magnitudes(placement, source, goal, false).front())) return;

  const std::vector<float> rows = largest_magnitudes(placement, source, goal, true);
  const auto first = std::ranges::find_if(rows, [](float each) { return !std::isfinite(each); });
  // Another thread or stream may have changed the source since the first search.
  if (first == rows.end()) return;
  const std::int64_t line = first - rows.begin();
  throw_invalid_argument(role, " has ", std::isnan(*first) ? "a NaN" : "an infinity", " in ",
                         values.batch > 1 ? text("matrix ", line / values.rows, ", ") : "",
                         axis == KAxis::down_columns ? "column " : "row ", line % values.rows,
                         ", which ", to_string(format), " cannot store; ", remedy);
}

void mark_scales(const Placement& placement, const Source& source, const MutableOperand& result) {
  const Format& format = result.format;
  mark_rows(placement, source, result.scales,
            detail::encode_scale(format.scale, detail::quiet_nan(), false), format.block.rows);
}

}  // namespace polygemm::core
