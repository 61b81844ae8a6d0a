#include "backends/systolic/cells.hpp"

#include <algorithm>

#include "backends/common/host/vectors.hpp"
#include "core/base/tiling.hpp"

namespace polygemm::systolic {

Cells::Cells(const core::Arithmetic& arithmetic, int rows, int cols, int terms)
    : arithmetic_(arithmetic),
      rows_(rows),
      cols_(cols),
      terms_(terms),
      padded_rows_(core::round_up(rows, host::lanes)),
      inputs_(factors_of(0, cols)),
      weights_(factors_of(0, cols)),
      shadows_(factors_of(0, cols)),
      sums_(index_of(0, cols)),
      is_inside_(index_of(0, cols)),
      received_(padded_rows_) {}

void Cells::shift() {
  left_col_ = input_col(cols_ - 1);
  // What leaves the bottom of a column lands on the top of the next, where it is overwritten.
  std::copy_backward(sums_.begin(), sums_.end() - 1, sums_.end());
}

void Cells::write(Registers& registers, std::ptrdiff_t first, host::Factors factors,
                  int step) const {
  for (std::ptrdiff_t term = 0; term < terms_; ++term) {
    registers.values[first + term * host::lanes] = factors.values[term * step];
    registers.powers[first + term * host::lanes] = factors.powers[term * step];
  }
}

void Cells::enter_inputs(int row, host::Factors inputs) {
  write(inputs_, factors_of(row, input_col(0)), inputs, 1);
}

void Cells::load_shadow(int row, int col, host::Factors weights) {
  write(shadows_, factors_of(row, col), weights, 1);
}

void Cells::take_shadow(int row, int col, bool is_inside) {
  write(weights_, factors_of(row, col), shadows_.at(factors_of(row, col)), host::lanes);
  is_inside_[index_of(row, col)] = is_inside ? 1 : 0;
}

POLYGEMM_VECTORIZED void Cells::multiply() {
  for (int col = 0; col < cols_; ++col) {
    const std::span sums(&sums_[index_of(0, col)], padded_rows_);
    std::ranges::copy(sums, received_.begin());
    host::add_own_products(arithmetic_, inputs_.at(factors_of(0, input_col(col))),
                           weights_.at(factors_of(0, col)), terms_, sums);
    const std::int64_t* const is_inside = &is_inside_[index_of(0, col)];
    const double* const received = received_.data();
    for (std::size_t row = 0; row < sums.size(); ++row) {
      const double passed = received[row];
      sums[row] = is_inside[row] != 0 ? sums[row] : passed;
    }
  }
}

}  // namespace polygemm::systolic
