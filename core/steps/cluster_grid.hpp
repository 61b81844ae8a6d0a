// The order in which clusters of thread blocks take the tiles of D. The planner, a kernel and the
// CPU's replay must agree on it.
//
// A cluster of two takes tiles one above the other, which share their loads of B. If a matrix has
// an odd number of rows of tiles, those of the last row are *lone*. A cluster takes two of them
// side by side, so that no block multiplies only padding. They come first in their matrix, because
// each loads a whole B of its own, and should do so while the others leave bandwidth to spare.
#pragma once

#include <cstdint>

#include "core/base/tiling.hpp"

namespace polygemm::core {

/// An *item* is the work of one cluster: a tile for each of its blocks.
template <class Index>
struct ClusterGrid {
  struct Tile {
    Index batch;
    Index row;  ///< Past the last one, for the idle partner of a last lone tile.
    Index col;
    bool is_lone;
  };

  TileGrid<Index> stacked;  ///< The other items of one matrix.
  Index lone_items = 0;
  Index batch = 0;
  Index blocks = 1;

  /// For `matrices` of `rows` by `cols` tiles, and clusters of one or two blocks.
  static constexpr ClusterGrid of(Index matrices, Index rows, Index cols, Index cluster_blocks,
                                  Index band_rows) {
    const Index down = rows / cluster_blocks;
    return {{1, down, cols, lesser(down, band_rows / cluster_blocks)},
            rows % cluster_blocks * ceil_div(cols, 2),
            matrices,
            cluster_blocks};
  }

  [[nodiscard]] POLYGEMM_HD Index per_matrix() const {
    return lone_items + stacked.rows * stacked.cols;
  }
  [[nodiscard]] POLYGEMM_HD Index count() const { return batch * per_matrix(); }

  [[nodiscard]] POLYGEMM_HD Tile at(Index item, Index rank) const {
    const Index matrix = batch == 1 ? 0 : item / per_matrix();
    const Index index = item - matrix * per_matrix();
    if (index < lone_items) {
      const Index idle = 2 * index + rank < stacked.cols ? 0 : 1;
      return {matrix, 2 * stacked.rows + idle, 2 * index + rank - idle, true};
    }
    const auto tile = stacked.at(0, index - lone_items);
    return {matrix, tile.row * blocks + rank, tile.col, false};
  }
};

}  // namespace polygemm::core
