// Finds scales in three passes: clear them, raise each to what the pieces of its block need, and
// set those still zero to one. A maximum does not depend on its order, so the atomics are
// repeatable.
#pragma once

#include <cstdint>

#include "backends/common/passes/table.hpp"
#include "backends/common/passes/walk.hpp"
#include "backends/common/quantization.hpp"

namespace polygemm::common {

POLYGEMM_DEVICE void raise_scale(const core::ScaleStep& step, Position at, std::uint64_t largest) {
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

/// A plain source has neither block scales nor a rotation.
template <bool IsPlain>
POLYGEMM_DEVICE void raise_scales(const core::ScaleStep& step, const Pieces& pieces) {
  const int lane = simt::lane();
  [[maybe_unused]] constexpr int loads = IsPlain ? 8 : 1;
  for_each_piece(pieces, [&](const Piece& piece) {
    std::uint64_t largest = 0;
    const auto include = [&](Position at) {
      largest = greater(largest, magnitude_key(IsPlain ? value_of(step.source.panel, at)
                                                       : value_of(step.source, at)));
    };
    if (piece.down_columns) {
      if (lane >= piece.length) return;
      Position at = piece.at(lane);
      const std::int64_t end = lesser((at.col + 1) * sweep_cols, step.source.panel.values.cols);
      POLYGEMM_UNROLL_BY(loads)
      for (at.col *= sweep_cols; at.col < end; ++at.col) include(at);
      raise_scale(step, at, largest);
      return;
    }
    POLYGEMM_UNROLL_BY(loads)
    for (int offset = lane; offset < piece.length; offset += simt::lanes) include(piece.at(offset));
    for (int distance = simt::lanes / 2; distance > 0; distance /= 2) {
      largest = greater(largest, simt::shuffle_xor(largest, distance));
    }
    if (lane == 0) raise_scale(step, piece.at(0), largest);
  });
}

}  // namespace polygemm::common
