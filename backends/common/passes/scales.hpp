// Finds scales per row or tensor in three passes: clear them, raise each atomically to what its
// pieces need, and set those still zero to one. A maximum does not depend on its order, so the
// result is repeatable.
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/table.hpp"
#include "backends/common/passes/walk.hpp"
#include "core/steps/portable/quantization.hpp"

namespace polygemm::common {

POLYGEMM_DEVICE void raise_scale(const core::ScaleStep& step, Position at, std::uint64_t largest) {
  if (step.goal == core::ScaleStep::Goal::marks) return mark_if_not_finite(step, at, largest);
  if (largest == 0) return;
  simt::raise_to(scale_bits_at(step.scales, at), raised_bits(step, largest));
}

POLYGEMM_DEVICE void finish_scales(const core::ScaleStep& step, const Pieces& pieces) {
  for_each_piece(pieces, [&](const Piece& piece) {
    if (simt::lane() >= piece.length) return;
    std::uint32_t* bits = scale_bits_at(step.scales, piece.at(simt::lane()));
    if (load_global<std::uint32_t>(bits, 0) == 0) store_global(bits, 0, 1.0F);
  });
}

/// The largest `magnitude_key` that counts among every `stride`th of `count` columns from `at`. A
/// plain source has neither block scales nor a rotation.
template <bool IsPlain>
POLYGEMM_DEVICE std::uint64_t largest_along(const core::ScaleStep& step, Position at, int count,
                                            int stride) {
  const core::ScaledMatrix& operand = step.source.matrix;
  const auto place = [&](int offset) { return Position{at.batch, at.row, at.col + offset}; };
  std::uint64_t largest = 0;
  if constexpr (IsPlain) {
    // Finite data, which is usual, needs no test of each number, and only one product by its scale.
    POLYGEMM_UNROLL_BY(8)
    for (int offset = 0; offset < count; offset += stride)
      largest = greater(largest, magnitude_key(load_packed(operand.values, place(offset))));
    largest = magnitude_key(detail::bit_cast<double>(largest) *
                            scale_of(operand.scales, at.batch, at.row));
    if (largest < infinite_key) return largest;
    largest = 0;
  }
  const bool counts_all = counts_non_finite(step);
  POLYGEMM_UNROLL_BY(1)
  for (int offset = 0; offset < count; offset += stride) {
    const double value =
        IsPlain ? value_of(operand, place(offset)) : value_of(step.source, place(offset));
    largest = greater(largest, counts_all ? magnitude_key(value) : finite_key(value));
  }
  return largest;
}

template <bool IsPlain>
POLYGEMM_DEVICE void raise_scales(const core::ScaleStep& step, const Pieces& pieces) {
  const int lane = simt::lane();
  for_each_piece(pieces, [&](const Piece& piece) {
    // Down columns, each lane has a row of its own. Otherwise the lanes share one.
    const bool is_own = piece.down_columns;
    if (is_own && lane >= piece.length) return;
    Position at = piece.at(lane);
    if (is_own) at.col *= sweep_cols;
    std::uint64_t largest =
        is_own
            ? largest_along<IsPlain>(
                  step, at,
                  static_cast<int>(lesser(step.source.matrix.values.cols - at.col, sweep_cols)), 1)
            : largest_along<IsPlain>(step, at, piece.length - lane, simt::lanes);
    for (int distance = is_own ? 0 : simt::lanes / 2; distance > 0; distance /= 2) {
      largest = greater(largest, simt::shuffle_xor(largest, distance));
    }
    if (is_own || lane == 0) raise_scale(step, at, largest);
  });
}

}  // namespace polygemm::common
