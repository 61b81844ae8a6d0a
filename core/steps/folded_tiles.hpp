// The tiles that meet one triangle of a square D, folded into a rectangle.
//
// The first column of tiles is set on top of the last, the second on the last but one, and so on.
// Those pairs are nearly equal in height, so thread blocks that take the rectangle's slots in turn
// get equal shares, and few slots are empty.
#pragma once

#include <cstdint>

#include "core/base/divisor.hpp"
#include "core/base/tiling.hpp"
#include "core/steps/strided_shape.hpp"

namespace polygemm::core {

class FoldedTiles {
 public:
  FoldedTiles() = default;
  FoldedTiles(std::int64_t side, const Fit& fit)
      : rows_(static_cast<int>(ceil_div(side, fit.rows))),
        cols_(static_cast<int>(ceil_div(side, fit.cols))),
        tile_rows_(fit.rows),
        tile_cols_(fit.cols),
        is_upper_(fit.half.is_upper) {
    for (int col = 0; 2 * col < cols_; ++col)
      height_ = greater(height_, in_column(col) + in_partner(col));
  }

  [[nodiscard]] int height() const { return height_; }

  /// They are numbered down the columns. An odd column in the middle has no partner, and is last.
  [[nodiscard]] std::int64_t slots() const {
    return std::int64_t{height_} * (cols_ / 2) + (cols_ % 2 == 0 ? 0 : in_column(cols_ / 2));
  }

  /// Turns a slot into its tile, and returns false if it is empty.
  POLYGEMM_HD bool unfold(int& row, int& col) const {
    const int own = in_column(col);
    const bool is_used = row < own + in_partner(col);
    if (row >= own) {
      row -= own;
      col = cols_ - 1 - col;
    }
    if (!is_upper_) row = rows_ - 1 - row;
    return is_used;
  }

 private:
  [[nodiscard]] POLYGEMM_HD int in_column(int col) const {
    int on_diagonal = is_upper_ ? (col + 1) * tile_cols_ - 1 : col * tile_cols_;
    const int row = tile_rows_.take_from(on_diagonal);
    return is_upper_ ? lesser(row + 1, rows_) : rows_ - row;
  }

  [[nodiscard]] POLYGEMM_HD int in_partner(int col) const {
    return 2 * col + 1 < cols_ ? in_column(cols_ - 1 - col) : 0;
  }

  int rows_ = 0;
  int cols_ = 0;
  Divisor tile_rows_;
  int tile_cols_ = 0;
  bool is_upper_ = false;
  int height_ = 0;
};

}  // namespace polygemm::core
