// Factors a copy of a matrix in `Real`, and applies the inverse that those factors approximate.
#pragma once

#include <algorithm>
#include <numeric>
#include <utility>

#include "factorization.hpp"

namespace solver {

template <class Real>
class ApproximateInverse {
 public:
  /// The triangles on the diagonal are inverted, so that a solve is all products with vectors.
  static constexpr int block = 256;

  /// Each row is divided by its norm, which brings any matrix of doubles within reach of floats.
  ApproximateInverse(const Matrix<double>& a, Vector norms, const polygemm::Options& trailing,
                     const polygemm::Options& inner)
      : order_(a.extent_int(0)), norms_(std::move(norms)) {
    copy_scaled(a);
    Factorization<Real> factorization(lu_);
    update_seconds_ = factorization.run(trailing, inner);
    const auto pivots =
        Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), factorization.pivots());
    const auto rows = Kokkos::create_mirror_view(rows_);
    std::iota(rows.data(), rows.data() + order_, 0);
    for (int row = 0; row < order_; ++row) {
      std::swap(rows(row), rows(Factorization<Real>::exchanged(pivots(row), row, order_)));
      is_singular_ = is_singular_ || !(pivots(row).val > 0);
    }
    Kokkos::deep_copy(rows_, rows);
    invert_triangles(lower_, false);
    invert_triangles(upper_, true);
  }

  [[nodiscard]] double update_seconds() const { return update_seconds_; }
  [[nodiscard]] bool is_singular() const { return is_singular_; }

  Vector operator()(const Vector& b) const {
    const Vector x("x", order_);
    const Vector rest("rest", order_);
    const Kokkos::View<int*> rows = rows_;
    const Vector norms = norms_;
    Kokkos::parallel_for(
        "permute", Range(0, order_), KOKKOS_LAMBDA(int i) { x(i) = b(rows(i)) / norms(rows(i)); });
    for (int first = 0; first < order_; first += block)
      solve_block(lower_, first, {0, first}, x, rest);
    for (int first = (order_ - 1) / block * block; first >= 0; first -= block)
      solve_block(upper_, first, {std::min(first + block, order_), order_}, x, rest);
    return x;
  }

  // The rest is public only because CUDA's lambdas need that.

  void copy_scaled(const Matrix<double>& a) const {
    const Matrix<Real> lu = lu_;
    const Vector norms = norms_;
    const int order = order_;
    using Teams = Kokkos::TeamPolicy<Space>;
    Kokkos::parallel_for(
        "copy", Teams(order, Kokkos::AUTO), KOKKOS_LAMBDA(const Teams::member_type& team) {
          const int row = team.league_rank();
          Kokkos::parallel_for(Kokkos::TeamThreadRange(team, order), [&](int col) {
            lu(row, col) = static_cast<Real>(a(row, col) / norms(row));
          });
        });
  }

  /// A thread takes each column of each inverse.
  void invert_triangles(const Matrix<double>& inverse, bool is_upper) const {
    const Matrix<Real> lu = lu_;
    const int order = order_;
    Kokkos::parallel_for(
        "invert", Range(0, order), KOKKOS_LAMBDA(int col) {
          const int own = col % block;
          const int first = col - own;
          const int size = order - first < block ? order - first : block;
          for (int step = 0; step < size; ++step) {
            const int i = is_upper ? size - 1 - step : step;
            double sum = i == own ? 1 : 0;
            for (int k = is_upper ? i + 1 : 0; k < (is_upper ? size : i); ++k)
              sum -= lu(first + i, first + k) * inverse(first + k, own);
            inverse(first + i, own) = is_upper ? sum / lu(first + i, first + i) : sum;
          }
        });
  }

  /// `known` are the elements of `x` that are already solved for.
  void solve_block(const Matrix<double>& inverse, int first, Span known, const Vector& x,
                   const Vector& rest) const {
    const Span rows(first, std::min(first + block, order_));
    multiply_add(rest, -1, lu_, rows, known, x, 1, x);
    multiply_add(x, 1, inverse, rows, {0, rows.second - first}, Kokkos::subview(rest, rows), 0,
                 rest);
  }

 private:
  int order_;
  Vector norms_;
  Matrix<Real> lu_{Kokkos::view_alloc("lu", Kokkos::WithoutInitializing), norms_.size(),
                   norms_.size()};
  Kokkos::View<int*> rows_{"rows", norms_.size()};  ///< Of the matrix, in the factors' order.
  Matrix<double> lower_{"lower", norms_.size(), std::size_t{block}};
  Matrix<double> upper_{"upper", norms_.size(), std::size_t{block}};
  double update_seconds_ = 0;
  bool is_singular_ = false;
};

}  // namespace solver
