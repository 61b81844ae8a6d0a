// The solver's arrays, and the few operations on vectors that it needs.
#pragma once

#include <Kokkos_Core.hpp>
#include <limits>
#include <utility>

namespace solver {

using Space = Kokkos::DefaultExecutionSpace;
using Range = Kokkos::RangePolicy<Space>;
using Span = std::pair<int, int>;

/// Row-major, so that exchanging two rows moves contiguous memory.
template <class Real>
using Matrix = Kokkos::View<Real**, Kokkos::LayoutRight>;
using Vector = Kokkos::View<double*>;

template <class Real>
KOKKOS_INLINE_FUNCTION Real magnitude(Real value) {
  return value < 0 ? -value : value;
}

/// `finish(row, sum)` gets the sum of `term(row, col)` over the columns. A team takes each row.
template <class Term, class Finish>
void sum_rows(Span rows, Span cols, const Term& term, const Finish& finish) {
  using Teams = Kokkos::TeamPolicy<Space>;
  const int first_row = rows.first;
  const int first_col = cols.first;
  const int end_col = cols.second;
  Kokkos::parallel_for(
      "sum rows", Teams(rows.second - rows.first, Kokkos::AUTO),
      KOKKOS_LAMBDA(const Teams::member_type& team) {
        const int row = first_row + team.league_rank();
        double sum = 0;
        Kokkos::parallel_reduce(
            Kokkos::TeamThreadRange(team, first_col, end_col),
            [&](int col, double& part) { part += term(row, col); }, sum);
        if (team.team_rank() == 0) finish(row, sum);
      });
}

/// y = alpha A x + beta z, over a block of A.
template <class Real>
void multiply_add(const Vector& y, double alpha, const Matrix<Real>& a, Span rows, Span cols,
                  const Vector& x, double beta, const Vector& z) {
  sum_rows(
      rows, cols, KOKKOS_LAMBDA(int row, int col) { return a(row, col) * x(col); },
      KOKKOS_LAMBDA(int row, double sum) { y(row) = alpha * sum + beta * z(row); });
}

/// y = alpha x + beta y.
inline void add(const Vector& y, double alpha, const Vector& x, double beta = 1) {
  Kokkos::parallel_for(
      "add", Range(0, y.extent_int(0)),
      KOKKOS_LAMBDA(int i) { y(i) = alpha * x(i) + beta * y(i); });
}

inline double dot(const Vector& x, const Vector& y) {
  double sum = 0;
  Kokkos::parallel_reduce(
      "dot", Range(0, x.extent_int(0)), KOKKOS_LAMBDA(int i, double& part) { part += x(i) * y(i); },
      sum);
  return sum;
}

/// Infinite if an element is NaN.
inline double largest(const Vector& x) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  double most = 0;
  Kokkos::parallel_reduce(
      "largest", Range(0, x.extent_int(0)),
      KOKKOS_LAMBDA(int i, double& part) {
        const double size = magnitude(x(i)) < infinity ? magnitude(x(i)) : infinity;
        part = size > part ? size : part;
      },
      Kokkos::Max<double>(most));
  return most;
}

/// The sum of the magnitudes in each row.
inline Vector row_norms(const Matrix<double>& a) {
  const Vector norms("row norms", a.extent(0));
  const Span all(0, a.extent_int(0));
  sum_rows(
      all, all, KOKKOS_LAMBDA(int row, int col) { return magnitude(a(row, col)); },
      KOKKOS_LAMBDA(int row, double sum) { norms(row) = sum; });
  return norms;
}

}  // namespace solver
