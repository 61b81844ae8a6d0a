#include "core/base/overlap.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/layout.hpp"

namespace polygemm::core {
namespace {

/// Contributes `stride` times any index from 0 to `last`.
struct Axis {
  std::int64_t stride;
  std::int64_t last;
};

std::array<Axis, 3> axes_of(const ConstMatrix& matrix) {
  return {{{matrix.col_stride, matrix.cols - 1},
           {matrix.row_stride, matrix.rows - 1},
           {matrix.batch_stride, matrix.batch - 1}}};
}

std::int64_t reach_of(std::span<const Axis> axes) {
  std::int64_t reach = 0;
  for (const Axis& axis : axes) reach += axis.stride * axis.last;
  return reach;
}

std::int64_t last_byte_of(const ConstMatrix& matrix) { return span_bytes(matrix) - 1; }

/// The bytes that packed elements touch, or their whole span if their lines do not start on bytes.
ConstMatrix in_whole_bytes(const ConstMatrix& matrix) {
  if (size_bytes(matrix.element) > 0) return matrix;
  for (const ConstMatrix& lines : {matrix, transposed(matrix)}) {
    if (has_aligned_rows(lines, 1)) return as_rows_of_bytes(lines);
  }
  return {matrix.data, Element::u8, 1, span_bytes(matrix), 0, 1};
}

/// Whether some choice of indices sums to `goal`. Strides must be positive and descending.
bool can_reach(std::span<const Axis> axes, std::int64_t goal) {  // NOLINT(misc-no-recursion)
  if (axes.empty()) return goal == 0;
  const Axis axis = axes.front();
  const auto rest = axes.subspan(1);
  const std::int64_t shortfall = std::max<std::int64_t>(goal - reach_of(rest), 0);
  const std::int64_t last = std::min(axis.last, goal / axis.stride);
  for (std::int64_t index = (shortfall + axis.stride - 1) / axis.stride; index <= last; ++index) {
    if (can_reach(rest, goal - index * axis.stride)) return true;
  }
  return false;
}

/// Joins axes that together cover every multiple of the finer stride, then sorts them descending.
/// The search then has one or two candidates per axis for blocks of a common matrix.
std::vector<Axis> merged(std::vector<Axis> axes) {
  std::ranges::sort(axes, {}, &Axis::stride);
  std::vector<Axis> result;
  for (const Axis& axis : axes) {
    if (axis.stride == 0 || axis.last == 0) continue;
    const bool joins = !result.empty() && axis.stride % result.back().stride == 0 &&
                       axis.stride / result.back().stride <= result.back().last + 1;
    if (joins) {
      result.back().last += axis.stride / result.back().stride * axis.last;
    } else {
      result.push_back(axis);
    }
  }
  std::ranges::reverse(result);
  return result;
}

}  // namespace

bool overlap(const ConstMatrix& first, const ConstMatrix& second) {
  if (is_empty(first) || is_empty(second)) return false;
  // Counting `second` backwards from its last byte turns a shared byte into a sum of offsets.
  const auto distance = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(second.data) -
                                                  reinterpret_cast<std::uintptr_t>(first.data));
  const std::int64_t goal = distance + last_byte_of(second);
  if (goal < 0 || distance > last_byte_of(first)) return false;
  std::vector<Axis> axes;
  axes.reserve(8);
  for (const ConstMatrix& matrix : {in_whole_bytes(first), in_whole_bytes(second)}) {
    const int bytes = size_bytes(matrix.element);
    axes.push_back({1, bytes - 1});
    for (const Axis& axis : axes_of(matrix)) {
      if (axis.last > 0) axes.push_back({axis.stride * bytes, axis.last});
    }
  }
  return can_reach(merged(std::move(axes)), goal);
}

bool has_nested_strides(const ConstMatrix& matrix) {
  if (is_empty(matrix)) return true;
  auto axes = axes_of(matrix);
  std::ranges::sort(axes, {}, &Axis::stride);
  std::int64_t reach = 0;
  for (const Axis& axis : axes) {
    if (axis.last > 0 && axis.stride <= reach) return false;
    reach += axis.stride * axis.last;
  }
  return true;
}

}  // namespace polygemm::core
