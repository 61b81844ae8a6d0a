// Iterative refinement in FP64. Each correction is made orthogonal to the earlier ones, which
// minimises the residual as GMRES does, and converges on many matrices where plain refinement
// would not.
#pragma once

#include <cmath>
#include <vector>

#include "vectors.hpp"

namespace solver {

/// The limits of HPL-MxP.
inline constexpr double accepted_error = 16;
inline constexpr int most_corrections = 50;

struct Solution {
  Vector x;
  int corrections = 0;
  double error = 0;  ///< HPL's |b - A x| / (n eps (|A| |x| + |b|)), in the infinity norm.
};

template <class Inverse>
Solution refine(const Matrix<double>& a, double a_norm, const Vector& b, const Inverse& inverse) {
  const int order = a.extent_int(0);
  const Span all(0, order);
  const Vector residual("residual", order);
  Solution solution{inverse(b)};
  struct Direction {
    Vector change;
    Vector effect;  ///< A times the change. These are orthonormal.
  };
  std::vector<Direction> directions;
  for (;; ++solution.corrections) {
    multiply_add(residual, -1, a, all, all, solution.x, 1, b);
    const double left = largest(residual);
    // Dividing by the norm first keeps the sum from overflowing.
    solution.error =
        left == 0 ? 0
                  : left / a_norm / (largest(solution.x) + largest(b) / a_norm) / (order * 0x1p-53);
    if (!(solution.error > 1) || solution.corrections == most_corrections) return solution;

    // Squares of the residual's own size could overflow.
    const Vector effect("effect", order);
    add(effect, 1 / left, residual);
    const Vector change = inverse(effect);
    multiply_add(effect, 1, a, all, all, change, 0, b);
    const auto subtract = [&](double amount, const Direction& other, double rest) {
      add(change, -amount, other.change, rest);
      add(effect, -amount, other.effect, rest);
    };
    for (const Direction& earlier : directions) subtract(dot(effect, earlier.effect), earlier, 1);
    const double length = std::sqrt(dot(effect, effect));
    if (!(length > 0)) return solution;
    directions.push_back({change, effect});
    subtract(0, directions.back(), 1 / length);
    add(solution.x, dot(residual, effect), change);
  }
}

}  // namespace solver
