// Turns a route into steps on a backend.
#pragma once

#include <optional>

#include "core/operands/problem.hpp"
#include "core/runtime/placement.hpp"
#include "core/select/candidate.hpp"

namespace polygemm::core {

/// A multiply of operands where they lie, which needs no workspace but for the sums of its slices.
struct RepeatableLaunch {
  Launch run;
  MultiplyStep step;  ///< The whole product that it last ran.
  bool swapped;
  SplitK slices{};
  Matrix sums{};  ///< Has no pointer.
  std::size_t workspace_bytes = 0;

  /// Runs `step`. A null `workspace` is drawn from the backend's pool.
  void repeat(const Backend& backend, const Queue& queue, void* workspace) const;
};

/// Whether `execute` can apply the `fusion` of a problem whose alpha is not zero.
bool takes_a_fusion(const Request& request, const Candidate& route, double alpha);

/// The multiply that reads the operands where they are.
MultiplyStep unpacked_step(const Problem& problem, bool swapped);

/// Converts `given` into the regions that `side` has for it.
Operand quantized(const Placement& placement, const Operand& given, const Format& used,
                  const Rounding& rounding, const OperandFeed& side, std::byte* workspace);

/// Runs a route that has no guard of its own, but only if `predicate` opens.
void execute_if(Predicate predicate, const Placement& placement, const Problem& problem,
                const Request& request, const Candidate& route, std::byte* workspace);

/// The problem must be valid, reachable by the placement's backend, and described by `request`.
/// A null `workspace` is drawn from the backend's pool, which may throw `NoWorkspace`. If
/// one multiply and its combine were all that it took, they are returned, and can be run again.
std::optional<RepeatableLaunch> execute(const Placement& placement, const Problem& problem,
                                        const Request& request, const Candidate& route,
                                        void* workspace);

}  // namespace polygemm::core
