// Evaluates every kernel of a target for a request, and takes the fastest that meets it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/select/evaluate.hpp"

namespace polygemm::core {

/// Says what a kernel got wrong on the device, or nothing if it may be chosen.
using Vetting = std::function<std::string(const KernelDescriptor&)>;

/// Why other kernels were not chosen.
struct Refusals {
  std::vector<Refusal> all;
  std::vector<Refusal> withdrawn;  ///< Those that would have been chosen, had they passed vetting.
  std::vector<Refusal> closest;    ///< The most useful reasons to give if nothing is chosen.
};

struct Ranking {
  std::optional<Candidate> best;
  std::optional<Candidate> fallback;  ///< For data that the guard of the best turns away.
  Refusals refusals;
};

Ranking rank_kernels(const Request& request, const Vetting& failure_of);

}  // namespace polygemm::core
