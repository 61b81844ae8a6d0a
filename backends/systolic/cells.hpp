// The registers of a weight-stationary array, and what one clock does to them.
//
// Cell (r, c) holds weights for column c of D and the r-th group of terms of K, and the next tile's
// in a shadow register. On each clock its inputs move one cell to the right, its partial sum moves
// one cell down, and it adds its products to the sum that it has received.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/common/host/adder.hpp"

namespace polygemm::systolic {

class Cells {
 public:
  /// Each cell takes `terms` products on a clock.
  Cells(const core::Arithmetic& arithmetic, int rows, int cols, int terms);

  /// Moves inputs and sums on, which frees the left column and the top row.
  void shift();
  void enter_inputs(int row, host::Factors inputs);
  void enter_sum(int col, double sum) { sums_[index_of(0, col)] = sum; }

  void load_shadow(int row, int col, host::Factors weights);
  /// A cell beyond the end of K only passes its sums on.
  void take_shadow(int row, int col, bool is_inside);

  void multiply();
  [[nodiscard]] double sum_at_bottom(int col) const { return sums_[index_of(rows_ - 1, col)]; }

 private:
  /// In the layout of `add_own_products`, with the cells of a column as its lanes.
  using Registers = host::FactorBuffer;

  [[nodiscard]] std::ptrdiff_t index_of(int row, int col) const {
    return std::ptrdiff_t{col} * padded_rows_ + row;
  }
  [[nodiscard]] std::ptrdiff_t factors_of(int row, int col) const {
    return index_of(row - row % host::lanes, col) * terms_ + row % host::lanes;
  }
  /// The inputs are a ring of columns, so shifting them all only moves its start.
  [[nodiscard]] int input_col(int col) const { return (left_col_ + col) % cols_; }
  void write(Registers& registers, std::ptrdiff_t first, host::Factors factors, int step) const;

  core::Arithmetic arithmetic_;
  int rows_;
  int cols_;
  int terms_;
  int padded_rows_;
  int left_col_ = 0;
  Registers inputs_;
  Registers weights_;
  Registers shadows_;
  std::vector<double> sums_;
  std::vector<std::int64_t> is_inside_;  ///< As wide as a sum, so that choosing by it vectorises.
  std::vector<double> received_;
};

}  // namespace polygemm::systolic
