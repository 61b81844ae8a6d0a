// Reads a kernel's `TileSpans`.
#pragma once

#include <cstdint>
#include <utility>

#include "core/base/tiling.hpp"
#include "core/steps/portable/access.hpp"

namespace polygemm::core {

POLYGEMM_HD bool are_in_force(const TileSpans& spans) {
  return spans.data != nullptr && holds(spans.applies);
}

/// The span of the tile that holds this element of D.
POLYGEMM_HD Span span_at(const TileSpans& spans, std::uint32_t matrix, std::uint32_t row,
                         std::uint32_t col) {
  return load_global<Span>(spans.data, std::int64_t{matrix % spans.matrices} * spans.matrix_stride +
                                           std::int64_t{row / spans.rows} * spans.row_stride +
                                           std::int64_t{col / spans.cols} * spans.col_stride);
}

/// What is left of `own` within `span`, in whole steps of the kernel from the start of K. Some
/// kernels take their last step first, so one of zeros stays at the end, and the others keep their
/// order. A loop needs a step to run, so it keeps its first if nothing else is left.
POLYGEMM_HD Span narrowed(Span own, Span span, int step_terms) {
  const Span both{greater(own.first, span.first / step_terms * step_terms),
                  lesser(own.end, round_up(span.end, step_terms) + step_terms)};
  return both.is_empty() ? Span{own.first, lesser(own.end, own.first + step_terms)} : both;
}

inline TileSpans transposed(TileSpans spans) {
  std::swap(spans.rows, spans.cols);
  std::swap(spans.row_stride, spans.col_stride);
  return spans;
}

}  // namespace polygemm::core
