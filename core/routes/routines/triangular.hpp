// Solving with a triangular matrix, and multiplying by one, from the left.
//
// The routines halve the triangle until one step takes it, and leave the blocks between to ordinary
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

/// A triangle of `f32` or `c32`, with the inverses of the squares on its diagonal. A solve with few
/// columns then needs far fewer launches. The inverses are found and applied in FP64. In FP32, a
/// square's condition number would multiply the residual, and slow a refinement.
class InvertedBlocks {
 public:
  static constexpr std::int64_t side = 512;

  InvertedBlocks(Work& work, const TriangularMatrix& a);

  /// B becomes the X of A X = B.
  void solve(const Matrix& b) const { solve({0, b.rows}, b); }

 private:
  void solve(Range rows, const Matrix& b) const;

  Work& work_;
  TriangularMatrix a_;
  Scratch inverses_;  ///< Each lies in the rows of its square.
};

}  // namespace polygemm::core
