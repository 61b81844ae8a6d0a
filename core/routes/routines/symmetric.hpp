// The products with a symmetric or Hermitian matrix: the updates of one, and multiplying by one.
//
// What lies below the diagonal goes to ordinary products, in place. The squares on the diagonal
// either pass through workspace, where they are whole, or go to a kernel or a plain step that keeps
// to a triangle. That and their side are the planner's choice: small ones leave more to the fastest
// kernels, and large ones need fewer launches.
#pragma once

#include <optional>

#include "core/routes/routines/work.hpp"

namespace polygemm::core {

/// The lower triangle of C = alpha A A' + beta C, where A' is the transpose or the adjoint. With a
/// B, it is alpha A B' plus its own transpose or adjoint.
struct RankUpdate {
  Scalar alpha;
  Factor a;
  std::optional<Factor> b;
  Scalar beta;
  Matrix c;
  bool is_hermitian;
};

void update_lower(Work& work, const RankUpdate& update);

/// The same as `Work::multiply`, for an A of which only the lower triangle is stored.
void multiply_symmetric(Work& work, const Update& update, bool is_hermitian);

}  // namespace polygemm::core
