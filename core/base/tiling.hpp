// The order in which every backend visits the tiles of D.
#pragma once

#include <cstdint>
#include <type_traits>

#include "polygemm/detail/portability.hpp"

namespace polygemm::core {

template <class Integer>
POLYGEMM_HD constexpr Integer ceil_div(Integer value, std::type_identity_t<Integer> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Integer>
POLYGEMM_HD constexpr Integer round_up(Integer value, std::type_identity_t<Integer> multiple) {
  return ceil_div(value, multiple) * multiple;
}

// Unlike the standard ones, these take values, which lets device code pass constants.
template <class T>
POLYGEMM_HD constexpr T lesser(T first, std::type_identity_t<T> second) {
  return second < first ? second : first;
}
template <class T>
POLYGEMM_HD constexpr T greater(T first, std::type_identity_t<T> second) {
  return first < second ? second : first;
}

/// A GPU of several dies assigns thread blocks to them round-robin, and each die has a cache of its
/// own. This undoes that order, so that the blocks which a die runs together get neighbouring
/// tiles.
struct Chiplets {
  std::uint32_t count = 1;
  std::uint32_t resident_blocks = 1;  ///< Thread blocks that each die runs at once.

  /// A permutation of the blocks.
  [[nodiscard]] POLYGEMM_HD std::uint32_t tile_of(std::uint32_t block, std::uint32_t blocks) const {
    if (count == 1) return block;
    const std::uint32_t in_round = block % (count * resident_blocks);
    const std::uint32_t first = block - in_round;
    const std::uint32_t round = lesser(blocks - first, count * resident_blocks);
    const std::uint32_t die = in_round % count;
    return first + die * (round / count) + lesser(die, round % count) + in_round / count;
  }
};

/// Tiles are numbered down the columns of a band of `band_rows` tile rows, so those in flight
/// together cover a near-square patch and share their operands in cache. Alternate bands run
/// backwards, so each starts on the columns of B that the last one left in cache.
template <class Index>
struct TileGrid {
  struct Tile {
    Index batch;
    Index row;
    Index col;
  };

  Index batch;
  Index rows;
  Index cols;
  Index band_rows;

  [[nodiscard]] POLYGEMM_HD Index count() const { return batch * rows * cols; }

  [[nodiscard]] POLYGEMM_HD Tile at(Index index) const {
    return at(index / (rows * cols), index % (rows * cols));
  }

  [[nodiscard]] POLYGEMM_HD Tile at(Index matrix, Index in_matrix) const {
    const Index band = in_matrix / (band_rows * cols);
    const Index in_band = in_matrix % (band_rows * cols);
    const Index first_row = band * band_rows;
    const Index height = lesser(rows - first_row, band_rows);
    const Index col = in_band / height;
    return {matrix, first_row + in_band % height, band % 2 == 0 ? col : cols - 1 - col};
  }
};

}  // namespace polygemm::core
