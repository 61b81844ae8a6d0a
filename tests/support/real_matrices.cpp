#include "tests/support/real_matrices.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numbers>

#include "tests/support/emulated_products.hpp"

namespace polygemm::test {
namespace {

using Index = std::int64_t;

/// From one up to two.
Values uniform_numbers(std::uint64_t seed) {
  return [draw = scattered(seed, 1)](Index row, Index col) { return std::abs(draw(row, col)); };
}

Values turned(const Values& values) {
  return [=](Index row, Index col) { return values(col, row); };
}

Values with_diagonal(const Values& values, double added) {
  return [=](Index row, Index col) { return values(row, col) + (row == col ? added : 0); };
}

/// Of a symmetric matrix with normal numbers, and a diagonal that makes it definite.
Values cholesky_factor(Index n, const Values& normal) {
  const auto factor = std::make_shared<std::vector<double>>(n * n);
  for (Index row = 0; row < n; ++row) {
    double* const own = &(*factor)[row * n];
    for (Index col = 0; col <= row; ++col) {
      const double* const other = &(*factor)[col * n];
      double rest = row == col ? 3 : normal(row, col) / std::sqrt(static_cast<double>(n));
      for (Index k = 0; k < col; ++k) rest -= own[k] * other[k];
      own[col] = row == col ? std::sqrt(rest) : rest / other[col];
    }
  }
  return [=](Index row, Index col) { return (*factor)[row * n + col]; };
}

}  // namespace

Values normal_numbers(std::uint64_t seed) {
  return [draw = uniform_numbers(seed)](Index row, Index col) {
    return std::sqrt(-2 * std::log(2 - draw(row, 2 * col))) *
           std::cos(2 * std::numbers::pi * draw(row, 2 * col + 1));
  };
}

std::vector<MatrixFamily> matrix_families(Index side, std::uint64_t seed) {
  const Index n = side * side * side;
  const auto size = static_cast<double>(n);
  const Values g = normal_numbers(3 * seed);
  const Values h = normal_numbers(3 * seed + 1);
  const Values u = uniform_numbers(3 * seed + 2);
  const Values identity = [](Index row, Index col) { return row == col ? 1 : 0; };
  const Values cosines = [=](Index row, Index col) {
    return std::sqrt(2 / size) * std::cos(std::numbers::pi / size / 4 *
                                          static_cast<double>((2 * row + 1) * (2 * col + 1)));
  };
  const Values graded = [=](Index row, Index col) {
    return cosines(row, col) * std::pow(1e-8, static_cast<double>(col) / size);
  };
  const auto distance = [=](Index one, Index other) {
    return std::hypot(u(one, 0) - u(other, 0), u(one, 1) - u(other, 1), u(one, 2) - u(other, 2));
  };
  const auto hops = [=](Index one, Index other) {
    Index count = 0;
    for (int axis = 0; axis < 3; ++axis, one /= side, other /= side)
      count += std::abs(one % side - other % side);
    return static_cast<double>(count);
  };
  const Values hamiltonian = [=](Index row, Index col) {
    if (row != col) return hops(row, col) == 1 ? -1.0 : 0.0;
    return (row % 2 == 0 ? 2 : -2) + 0.3 * g(row, col);
  };
  // Both the states of a disordered lattice and its density matrix decay exponentially.
  const Values decaying = [=](Index row, Index col) {
    return g(std::min(row, col), std::max(row, col)) * std::exp(-0.7 * hops(row, col));
  };
  const Values stencil = [](Index row, Index col) {
    return row == col ? 2 : std::abs(row - col) == 1 ? -1 : 0;
  };
  const auto positive_part = [](const Values& values) -> Values {
    return [=](Index row, Index col) { return std::max(values(row, col), 0.0); };
  };
  const Values factor = cholesky_factor(n, g);
  return {
      {"normal", g, h},
      {"orthogonal", cosines, g},
      {"graded", graded, turned(cosines)},
      {"Coulomb", [=](Index row, Index col) { return 1 / (distance(row, col) + 0.01); }, g},
      {"dominant", with_diagonal(g, 1000), with_diagonal(g, 1000)},
      {"triangular", [=](Index row, Index col) { return col <= row ? g(row, col) : 0; }, h},
      {"half zeros", positive_part(g), positive_part(h)},
      {"unit row", [=](Index row, Index col) { return (row == 0 ? identity : g)(row, col); }, h},
      {"Cholesky", factor, turned(factor)},
      {"kernel",
       [=](Index row, Index col) { return std::exp(-std::pow(distance(row, col), 2) / 0.02); }, g},
      {"Hamiltonian", hamiltonian, decaying},
      {"density", decaying, decaying},
      {"stencil", stencil, u},
      {"identity", u, identity},
      {"permutation", u, [=](Index row, Index col) { return identity(row, n - 1 - col); }},
      {"shifted", with_diagonal(u, 15000), identity},
  };
}

}  // namespace polygemm::test
