// The order in which every backend visits the tiles of D.
#pragma once

#include <type_traits>

#include "polygemm/detail/portability.hpp"

namespace polygemm::common {

template <class Integer>
POLYGEMM_HD constexpr Integer ceil_div(Integer value, std::type_identity_t<Integer> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Integer>
POLYGEMM_HD constexpr Integer round_up(Integer value, std::type_identity_t<Integer> multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// Tiles are numbered down the columns of a band of `band_rows` tile rows, so those in flight
/// together cover a near-square patch and share their operands in cache. Alternate bands run
/// backwards, which starts each band on the columns that the last one left there.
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
    const Index in_matrix = index % (rows * cols);
    const Index band = in_matrix / (band_rows * cols);
    const Index in_band = in_matrix % (band_rows * cols);
    const Index first_row = band * band_rows;
    const Index height = rows - first_row < band_rows ? rows - first_row : band_rows;
    const Index col = in_band / height;
    return {index / (rows * cols), first_row + in_band % height,
            band % 2 == 0 ? col : cols - 1 - col};
  }
};

}  // namespace polygemm::common
