#include "core/workspace_layout.hpp"

#include <algorithm>
#include <limits>

#include "backends/common/layout.hpp"
#include "backends/common/tiling.hpp"
#include "polygemm/detail/codec.hpp"

namespace polygemm::core {
namespace {

using common::ceil_div;
using common::round_up;

// A multiple of every kernel's alignment, and a whole cache line.
constexpr std::int64_t packed_row_alignment_bytes = 128;
constexpr std::int64_t least_packed_row_bytes = 16;
constexpr std::size_t region_alignment_bytes = 256;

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
  if ((operand.converts() && !rounded_by_load) || route.recoding != Recoding::none) return false;
  if (feed.any_layout) return true;
  if (operand.stored.element != route.native.element && !rounded_by_load) return false;
  return feed.any_strides || common::has_aligned_rows(operand.panel, feed.alignment_bytes) ||
         (feed.rows_may_be_contiguous &&
          common::has_aligned_rows(transposed(operand.panel), feed.alignment_bytes));
}

void lay_out_pack(const OperandRequest& operand, OperandRoute& side, Route& route) {
  const Feed& feed = route.kernel->feed;
  ConstMatrix panel = operand.panel;
  side.packs = panel.rows * panel.cols > 0 && !is_read_in_place(operand, side, feed);
  if (!side.packs) return;

  const bool keeps_element = feed.any_layout && size_bytes(operand.used.element) > 0;
  Element element = keeps_element ? operand.used.element : side.native.element;
  if (feed.splits_tf32) {
    element = Element::bf16;
    panel.cols *= tf32_parts;
  }
  const int bytes = size_bytes(element);
  // Keeping the source's contiguous axis spares a transposition.
  const bool down_columns = (feed.any_layout || feed.any_strides || feed.rows_may_be_contiguous) &&
                            common::runs_down_columns(panel);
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
  const Summation& summation = route.summation;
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

}  // namespace

void lay_out_workspace(const Request& request, Route& route) {
  lay_out_pack(request.a, route.a, route);
  lay_out_pack(request.b, route.b, route);
  split_long_integer_sums(request, route);
}

}  // namespace polygemm::core
