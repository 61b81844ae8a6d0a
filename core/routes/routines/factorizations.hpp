// Cholesky and LU, and solving with their factors.
//
// Both halve their columns down to a few thousand, so most of the work is in products with a long
// K, which emulation speeds up. From there they take narrow blocks from left to right, and *look
// ahead*: what waits from column to column, and so leaves a GPU nearly idle, runs beside the
// products.
#pragma once

#include <cstdint>

#include "core/routes/routines/work.hpp"
#include "polygemm/routine_call.hpp"

namespace polygemm::core {

/// Factorises the lower triangle, and waits for its `info`.
std::int64_t factor_by_cholesky(Work& work, const Matrix& a);
/// Solves A X = B, where A is L L^H.
void solve_by_cholesky(Work& work, const Factor& l, const Matrix& b);

/// Waits for its `info`.
std::int64_t factor_by_lu(Work& work, const Matrix& a, const PivotList& pivots);
void solve_by_lu(Work& work, Transpose transpose, const ConstMatrix& a, const PivotList& pivots,
                 const Matrix& b);

}  // namespace polygemm::core
