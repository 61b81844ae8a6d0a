// What each routine takes, and the checks that a call must pass before any work starts.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "polygemm/routine_call.hpp"

namespace polygemm::core {

/// How a call uses one of its matrices.
struct Use {
  const char* role;
  ConstMatrix matrix;
  bool is_read = false;
  bool is_written = false;
  std::optional<Triangle> only{};  ///< The other triangle is not touched.
};

/// A, B, C and the pivots. The last are a column whose element has their size.
using Uses = std::array<Use, 4>;

Uses uses_of(const RoutineCall& call);

/// The call on other matrices, in the order of `Uses`.
RoutineCall with_matrices(RoutineCall call, const std::array<ConstMatrix, 4>& matrices);

/// Whether it has an `info`.
bool factorises(Routine routine);

/// Whether the call leaves everything as it is, as the BLAS's quick returns do.
bool changes_nothing(const RoutineCall& call);

/// Keeps only what a plan may depend on, as `form_of` does for a product.
RoutineCall form_of(RoutineCall call);

/// Checks elements, extents and options. Pointers may be null.
void validate_routine(const RoutineCall& call, const Options& options);

/// Checks that the pointers which will be used are not null, and that outputs overlap nothing else.
void validate_routine_memory(const RoutineCall& call, const Workspace& workspace);

}  // namespace polygemm::core
