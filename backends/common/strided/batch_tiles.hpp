// The tiles of one product or of a strided batch, for the fitted loop. Thread blocks take them
// round-robin.
#pragma once

#include <cstdint>

#include "backends/common/simt.hpp"
#include "backends/common/strided/arguments.hpp"
#include "core/steps/portable/spans.hpp"

namespace polygemm::strided {

template <bool TakesSpans, bool MayFold = false>
class BatchTiles {
 public:
  static constexpr bool are_listed = false;

  /// Moves to the block's next tile, and returns false if there is none.
  POLYGEMM_DEVICE bool advance(const Arguments& arguments, Work& work) {
    const auto count = static_cast<std::uint32_t>(arguments.tiles.count);
    POLYGEMM_UNROLL_BY(1)
    while (next_ < count) {
      Tiles::Tile tile = arguments.tiles.at(static_cast<int>(next_));
      next_ += simt::block_count();
      if (MayFold && has_half_of(arguments, core::StoredHalf::Of::output) &&
          !arguments.folded.unfold(tile.row, tile.col))
        continue;
      work = work_at(arguments, tile);
      if (!TakesSpans || !core::are_in_force(arguments.spans) || narrow_to_span(arguments, work))
        return true;
    }
    return false;
  }

 private:
  /// Returns false if the tile is to be left alone.
  static POLYGEMM_DEVICE bool narrow_to_span(const Arguments& arguments, Work& work) {
    const core::Span found = core::span_at(arguments.spans, work.matrix, work.row, work.col);
    const core::Span span{simt::same_in_warp(found.first), simt::same_in_warp(found.end)};
    const core::Span left = core::narrowed({0, work.depth}, span, arguments.fit.terms);
    work.a += left.first * arguments.a.col_stride;
    work.b += left.first * arguments.b.col_stride;
    work.term += left.first;
    work.depth = span.is_empty() ? 0 : left.end - left.first;
    return work.depth > 0;
  }

  std::uint32_t next_ = simt::block_index();
};

}  // namespace polygemm::strided
