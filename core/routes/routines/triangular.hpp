// Solving with a triangular matrix, and multiplying by one, from the left.
//
// Both halve the triangle until one step takes it, and leave the blocks between to ordinary
// products. That step substitutes and inverts nothing, so a solve is backward stable. It also
// multiplies by no zero of the other triangle, so a NaN spoils only what it meets.
#pragma once

#include "core/routes/routines/work.hpp"

namespace polygemm::core {

struct TriangularMatrix {
  Factor factor;
  bool is_upper = false;
  bool is_unit = false;

  /// Its adjoint if `conjugates`, and otherwise its transpose.
  [[nodiscard]] TriangularMatrix mirrored(bool conjugates) const {
    return {factor.mirrored(conjugates), !is_upper, is_unit};
  }
};

/// B becomes the X of A X = alpha B.
void solve_triangular(Work& work, Scalar alpha, const TriangularMatrix& a, const Matrix& b);

/// B becomes alpha A B.
void multiply_triangular(Work& work, Scalar alpha, const TriangularMatrix& a, const Matrix& b);

}  // namespace polygemm::core
