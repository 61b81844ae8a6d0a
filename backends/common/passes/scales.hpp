// Finds scales in three passes: clear them, raise each to what the pieces of its block need, and
// set those still zero to one. A maximum does not depend on its order, so the atomics are
// repeatable.
#pragma once

#include <cstdint>

#include "backends/common/passes/table.hpp"
#include "backends/common/passes/walk.hpp"
#include "backends/common/quantization.hpp"

namespace polygemm::common {

POLYGEMM_DEVICE std::uint32_t* scale_bits_at(const Matrix& scales, Position at) {
  const Position block{at.batch, scales.rows == 1 ? 0 : at.row, 0};
  return static_cast<std::uint32_t*>(scales.data) + offset_of(scales, block);
}

POLYGEMM_DEVICE void raise_scale(const core::ScaleStep& step, Position at, std::uint64_t largest) {
  if (largest == 0) return;
  simt::raise_to(scale_bits_at(step.scales, at),
                 detail::bit_cast<std::uint32_t>(choose_scale(largest, step.element)));
}

template <bool Finishing>
POLYGEMM_DEVICE void set_scales(const core::ScaleStep& step, const Pieces& pieces) {
  for_each_piece(pieces, [&](const Piece& piece) {
    if (simt::lane() >= piece.length) return;
    std::uint32_t* bits = scale_bits_at(step.scales, piece.at(simt::lane()));
    if (!Finishing || load_global<std::uint32_t>(bits, 0) == 0) {
      store_global(bits, 0, Finishing ? 1.0F : 0.0F);
    }
  });
}

POLYGEMM_DEVICE void raise_scales(const core::ScaleStep& step, const Pieces& pieces) {
  const int lane = simt::lane();
  for_each_piece(pieces, [&](const Piece& piece) {
    std::uint64_t largest = 0;
    const auto include = [&](Position at) {
      largest = greater(largest, magnitude_key(value_of(step.source, at)));
    };
    if (piece.down_columns) {
      if (lane >= piece.length) return;
      Position at = piece.at(lane);
      const std::int64_t end = lesser((at.col + 1) * sweep_cols, step.source.values.cols);
      POLYGEMM_UNROLL_BY(8)
      for (at.col *= sweep_cols; at.col < end; ++at.col) include(at);
      raise_scale(step, at, largest);
      return;
    }
    POLYGEMM_UNROLL_BY(8)
    for (int offset = lane; offset < piece.length; offset += simt::lanes) include(piece.at(offset));
    for (int distance = simt::lanes / 2; distance > 0; distance /= 2) {
      largest = greater(largest, simt::shuffle_xor(largest, distance));
    }
    if (lane == 0) raise_scale(step, piece.at(0), largest);
  });
}

}  // namespace polygemm::common
