// Evaluates every kernel of a target for a request, and takes the fastest that meets it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/select/evaluate.hpp"

namespace polygemm::core {

/// Returns what a kernel got wrong on the device, or an empty string if it may be chosen.
using Vetting = std::function<std::string(const KernelDescriptor&)>;

/// Why other kernels were not chosen.
struct Refusals {
  std::vector<Refusal> all;
  /// Kernels that would have been chosen, had they passed their first-use check.
  std::vector<Refusal> withdrawn;
  std::vector<Refusal> closest;  ///< The most useful reasons to give if nothing is chosen.
};

struct Ranking {
  std::optional<Candidate> best;
  std::optional<Candidate> fallback;  ///< For data that fails the range check of `best`.
  Refusals refusals;
};

Ranking rank_kernels(const Request& request, const Vetting& failure_of);

}  // namespace polygemm::core
