// The tile loop on a CPU. A block of B stays put while the rows of A stream past it, and each sum
// takes its terms in the order of K, as in a weight-stationary array. The bits of a result
// therefore depend on neither the tiling nor the threads.
#include "backends/systolic/multiply.hpp"

#include <algorithm>
#include <array>

#include "backends/common/epilogue.hpp"
#include "backends/common/threads.hpp"
#include "backends/common/tiling.hpp"
#include "backends/systolic/table.hpp"

namespace polygemm::systolic {
namespace {

using common::Position;
using Grid = common::TileGrid<std::int64_t>;

constexpr int side = tile.m;
static_assert(tile.n == side && tile.k == side, "one square block type serves A, B and the sums");

template <class Sum>
using Square = std::array<std::array<Sum, side>, side>;

int extent_from(std::int64_t first, std::int64_t extent) {
  return static_cast<int>(std::min<std::int64_t>(side, extent - first));
}

template <class Sum>
inline __attribute__((always_inline)) void decode_as(Element element, ConstMatrix matrix,
                                                     Position corner, Square<Sum>& block) {
  matrix.element = element;
  const int rows = extent_from(corner.row, matrix.rows);
  const int cols = extent_from(corner.col, matrix.cols);
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; ++col) {
      block[row][col] = static_cast<Sum>(
          common::load(matrix, {corner.batch, corner.row + row, corner.col + col}));
    }
  }
}

/// Naming the usual elements lets the compiler fold the codec for each.
template <class Sum>
void decode(const ConstMatrix& matrix, Position corner, Square<Sum>& block) {
  switch (matrix.element) {
    case Element::f64: return decode_as(Element::f64, matrix, corner, block);
    case Element::f32: return decode_as(Element::f32, matrix, corner, block);
    case Element::f16: return decode_as(Element::f16, matrix, corner, block);
    case Element::bf16: return decode_as(Element::bf16, matrix, corner, block);
    case Element::e4m3: return decode_as(Element::e4m3, matrix, corner, block);
    case Element::i8: return decode_as(Element::i8, matrix, corner, block);
    default: return decode_as(matrix.element, matrix, corner, block);
  }
}

template <class Sum>
void accumulate(const Square<Sum>& a, const Square<Sum>& b, int rows, int depth,
                Square<Sum>& sums) {
  for (int row = 0; row < rows; ++row) {
    std::array<Sum, side> line = sums[row];
    for (int k = 0; k < depth; ++k) {
#pragma GCC unroll 16
      for (int col = 0; col < side; ++col) line[col] += a[row][k] * b[k][col];
    }
    sums[row] = line;
  }
}

template <class Sum>
void multiply_tile(const core::MultiplyStep& step, Position corner) {
  const int rows = extent_from(corner.row, step.a.rows);
  const int cols = extent_from(corner.col, step.b.rows);
  Square<Sum> a;
  Square<Sum> b{};  // Columns past N are summed too, and then dropped.
  Square<Sum> sums{};
  for (std::int64_t k = 0; k < step.a.cols; k += side) {
    decode(step.a, {corner.batch, corner.row, k}, a);
    decode(transposed(step.b), {corner.batch, k, corner.col}, b);
    accumulate(a, b, rows, extent_from(k, step.a.cols), sums);
  }
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; ++col) {
      const Position at{corner.batch, corner.row + row, corner.col + col};
      common::finish_element(step.epilogue, at, sums[row][col], common::load_c(step.epilogue, at));
    }
  }
}

}  // namespace

void multiply(const core::KernelRow& kernel, const core::MultiplyStep& step, const Queue& queue) {
  constexpr std::int64_t band_rows = 4;
  const Matrix& d = step.epilogue.d;
  const Grid grid{d.batch, common::ceil_div(d.rows, side), common::ceil_div(d.cols, side),
                  band_rows};
  const auto run_tile =
      kernel.summation.accumulator == Element::f32 ? multiply_tile<float> : multiply_tile<double>;
  common::parallel_for(queue, grid.count(), [&](std::int64_t index) {
    const Grid::Tile at = grid.at(index);
    run_tile(step, {at.batch, at.row * side, at.col * side});
  });
}

}  // namespace polygemm::systolic
