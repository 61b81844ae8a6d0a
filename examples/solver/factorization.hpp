// Blocked LU with partial pivoting, in place. Nearly all of its work is in polygemm, on subviews,
// and the host waits only to time the trailing updates.
#pragma once

#include <algorithm>
#include <polygemm/polygemm.hpp>

#include "vectors.hpp"

namespace solver {

template <class Real>
class Factorization {
 public:
  using Pivot = Kokkos::ValLocScalar<Real, int>;
  using FindPivot = Kokkos::MaxLoc<Real, int, Space::memory_space>;
  using Leaf = Kokkos::View<Real**, Kokkos::LayoutLeft>;

  /// Columns that are eliminated one by one.
  static constexpr int leaf_width = 32;

  explicit Factorization(const Matrix<Real>& matrix)
      : lu_(matrix), order_(matrix.extent_int(0)), pivots_("pivots", order_ + 1) {}

  /// Returns the seconds spent in trailing updates. `inner` is for the products within a panel.
  double run(const polygemm::Options& trailing, const polygemm::Options& inner) {
    const int width = std::clamp(order_ / 16 / leaf_width * leaf_width, leaf_width, 2048);
    double seconds = 0;
    for (int first = 0; first < order_; first += width) {
      const Span panel(first, std::min(first + width, order_));
      const Span rest(panel.second, order_);
      factor(panel, inner);
      if (rest.first == order_) break;
      solve_lower(panel, rest, inner);
      Kokkos::fence();
      const Kokkos::Timer timer;
      subtract_product(rest, panel, rest, trailing);
      Kokkos::fence();
      seconds += timer.seconds();
    }
    return seconds;
  }

  /// Row `j` was exchanged with row `exchanged(pivots()(j), j, order)`, for each `j` in turn.
  [[nodiscard]] Kokkos::View<Pivot*> pivots() const { return pivots_; }

  /// A column of NaNs has no largest element.
  static KOKKOS_INLINE_FUNCTION int exchanged(const Pivot& pivot, int row, int order) {
    return pivot.loc < order ? pivot.loc : row;
  }

  // The rest is public only because CUDA's lambdas need that.

  void subtract_product(Span rows, Span terms, Span cols, const polygemm::Options& options) const {
    polygemm::gemm(Space(), -1, Kokkos::subview(lu_, rows, terms),
                   Kokkos::subview(lu_, terms, cols), 1, Kokkos::subview(lu_, rows, cols), options);
  }

  static std::pair<Span, Span> halves_of(Span span) {
    const int leaves = (span.second - span.first + leaf_width - 1) / leaf_width;
    const int middle = span.first + leaves / 2 * leaf_width;
    return {{span.first, middle}, {middle, span.second}};
  }

  // NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of a panel's width.
  void factor(Span cols, const polygemm::Options& options) {
    if (cols.second - cols.first <= leaf_width) return factor_leaf(cols);
    const auto [left, right] = halves_of(cols);
    factor(left, options);
    solve_lower(left, right, options);
    subtract_product({right.first, order_}, left, right, options);
    factor(right, options);
  }

  /// Multiplies a block by the inverse of the unit lower triangle to its left.
  // NOLINTNEXTLINE(misc-no-recursion)
  void solve_lower(Span rows, Span cols, const polygemm::Options& options) const {
    if (rows.second - rows.first > leaf_width) {
      const auto [top, bottom] = halves_of(rows);
      solve_lower(top, cols, options);
      subtract_product(bottom, top, cols, options);
      return solve_lower(bottom, cols, options);
    }
    // Only the matrix's last leaf is narrower, and nothing lies to its right.
    const Matrix<Real> lu = lu_;
    const int first = rows.first;
    Kokkos::parallel_for(
        "solve lower", Range(cols.first, cols.second), KOKKOS_LAMBDA(int col) {
          Real x[leaf_width];
          for (int i = 0; i < leaf_width; ++i) x[i] = lu(first + i, col);
          for (int i = 0; i < leaf_width; ++i) {
            for (int k = 0; k < leaf_width; ++k)
              x[i] -= k < i ? lu(first + i, first + k) * x[k] : 0;
          }
          for (int i = 0; i < leaf_width; ++i) lu(first + i, col) = x[i];
        });
  }

  /// Works on a column-major copy, which stays in cache, with one kernel for each column.
  void factor_leaf(Span cols) {
    const Matrix<Real> lu = lu_;
    const int first = cols.first;
    const int width = cols.second - first;
    const Leaf start = leaf_;
    Kokkos::parallel_reduce(
        "load leaf", Range(first, order_),
        KOKKOS_LAMBDA(int row, Pivot& best) {
          for (int i = 0; i < width; ++i) start(row, i) = lu(row, first + i);
          if (magnitude(start(row, 0)) > best.val) best = {magnitude(start(row, 0)), row};
        },
        FindPivot(Kokkos::subview(pivots_, first)));
    for (int col = first; col < cols.second; ++col) {
      eliminate(first, col);
      std::swap(leaf_, next_leaf_);
    }
    exchange_rows(cols);
    const Leaf done = leaf_;
    Kokkos::parallel_for(
        "store leaf", Range(0, (order_ - first) * leaf_width), KOKKOS_LAMBDA(int index) {
          const int row = first + index / leaf_width;
          const int i = index % leaf_width;
          if (i < width) lu(row, first + i) = done(row, i);
        });
  }

  /// Exchanges two rows, eliminates a column and finds the next pivot. It writes a second copy, so
  /// that no thread waits for another.
  void eliminate(int first, int col) const {
    const Leaf from = leaf_;
    const Leaf to = next_leaf_;
    const Kokkos::View<Pivot*> pivots = pivots_;
    const int order = order_;
    Kokkos::parallel_reduce(
        "eliminate", Range(first, order),
        KOKKOS_LAMBDA(int row, Pivot& best) {
          const int own = col - first;
          const int pivot = exchanged(pivots(col), col, order);
          const int source = row == col ? pivot : row == pivot ? col : row;
          const Real factor = row > col ? from(source, own) / from(pivot, own) : 0;
          Real x[leaf_width];
          for (int i = 0; i < leaf_width; ++i)
            x[i] = from(source, i) - (i > own ? factor : 0) * from(pivot, i);
          for (int i = 0; i < leaf_width; ++i) {
            to(row, i) = i == own && row > col ? factor : x[i];
            if (i == own + 1 && row > col && magnitude(x[i]) > best.val)
              best = {magnitude(x[i]), row};
          }
        },
        FindPivot(Kokkos::subview(pivots, col + 1)));
  }

  void exchange_rows(Span rows) const {
    const Matrix<Real> lu = lu_;
    const Kokkos::View<Pivot*> pivots = pivots_;
    const int order = order_;
    const int first = rows.first;
    const int end = rows.second;
    Kokkos::parallel_for(
        "exchange rows", Range(0, order), KOKKOS_LAMBDA(int col) {
          for (int row = first; row < end; ++row) {
            const int other = exchanged(pivots(row), row, order);
            const Real held = lu(row, col);
            lu(row, col) = lu(other, col);
            lu(other, col) = held;
          }
        });
  }

 private:
  Matrix<Real> lu_;
  int order_;
  Kokkos::View<Pivot*> pivots_;
  Leaf leaf_{"leaf", lu_.extent(0), std::size_t{leaf_width}};
  Leaf next_leaf_{"next leaf", lu_.extent(0), std::size_t{leaf_width}};
};

}  // namespace solver
