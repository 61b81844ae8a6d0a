// Products with 2:4 operands. One of them goes to a sparse kernel where that is faster, and any
// other becomes a dense copy.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "core/routes/product.hpp"

namespace polygemm::core {

/// Whether A or B is sparse, as stored or as the options name it.
bool has_sparsity(const Problem& problem, const Options& options);

// These take a problem that was validated, in memory that the device reaches.
std::optional<RepeatableLaunch> run_sparse(const Placement& placement, const Problem& problem,
                                           const Options& options);
Plan plan_sparse(const Planning& planning, const Problem& problem, const Options& options);

/// The same product with no compressed operand, which staging could not cut into panels. The dense
/// ones have no pointers yet, and the options have them pruned again.
std::pair<Problem, Options> as_expanded(const Problem& problem, const Options& options);
/// Calls `run` with that product, expanded on the host.
void with_host_expansion(const Queue& queue, const Problem& problem, const Options& options,
                         const std::function<void(const Problem&, const Options&)>& run);

}  // namespace polygemm::core
