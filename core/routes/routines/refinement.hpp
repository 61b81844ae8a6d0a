// The mixed-precision solve: a factorisation in FP32, whose solution is refined by residuals in
// FP64.
#pragma once

#include <optional>

#include "core/routes/routines/work.hpp"
#include "polygemm/routine_call.hpp"

namespace polygemm::core {

/// A X = B.
struct LinearSystem {
  /// Without pivots it is positive definite, and only its lower triangle is stored.
  Matrix a;
  bool conjugates_a;
  std::optional<PivotList> pivots;
  ConstMatrix b;
  Matrix x;
};

/// It stops as LAPACK's `dsgesv` does: when no column's residual exceeds that of a backward stable
/// solve. If it cannot get there, it factorises A itself.
Outcome solve_mixed(Work& work, const LinearSystem& system);

}  // namespace polygemm::core
