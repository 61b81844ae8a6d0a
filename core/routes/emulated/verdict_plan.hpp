// Plans the verdicts of a scheme by residues: their tiles, and what the device weighs.
#pragma once

#include "core/routes/emulated/scheme.hpp"

namespace polygemm::core {

/// Completes `method`, given its scheme in the usual workspace and its fallback, which may be null.
/// Nothing here depends on the blocks that finally run, so those do not change any verdict.
void plan_verdicts(const Request& request, const Scheme& usual, const KernelRoute* fallback,
                   Method& method);

}  // namespace polygemm::core
