// Discards the routes that miss the request, and ranks the rest by predicted time.
#pragma once

#include <vector>

#include "core/problem.hpp"
#include "core/route.hpp"

namespace polygemm::core {

Request request_of(const Problem& problem, const Options& options, const Target& target);

/// The strictest of `pedantic`, `standard` and `fast` that the kernel's sums meet.
Accuracy strictest_accuracy(const KernelRow& kernel);

struct Choice {
  Route route;
  std::vector<Refusal> refused;
};

/// Throws, with the reasons, if every kernel refuses.
Choice choose_route(const Request& request);

}  // namespace polygemm::core
