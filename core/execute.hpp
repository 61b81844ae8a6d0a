// Turns a route into steps on a backend.
#pragma once

#include <optional>

#include "core/placement.hpp"
#include "core/problem.hpp"
#include "core/route.hpp"

namespace polygemm::core {

struct SingleLaunch {
  Launch run;
  MultiplyStep step;  ///< What it last ran.
  bool swapped;
};

/// The multiply that reads the operands where they are.
MultiplyStep unpacked_step(const Problem& problem, bool swapped);

/// Converts `given` into the regions that `side` has for it.
Operand quantized(const Placement& placement, const Operand& given, const Format& used,
                  const Rounding& rounding, const OperandRoute& side, std::byte* workspace);

/// Runs a route that has no guard of its own, but only if `gate` opens.
void execute_if(Gate gate, const Placement& placement, const Problem& problem,
                const Request& request, const Route& route, std::byte* workspace);

/// The problem must be valid, reachable by the placement's backend, and described by `request`.
/// A null `workspace` is drawn from the backend's pool, and panels shrink while that is short. If
/// one launch was all that it took, that is returned, and can be run again.
std::optional<SingleLaunch> execute(const Placement& placement, const Problem& problem,
                                    const Request& request, const Route& route, void* workspace);

}  // namespace polygemm::core
