// Discards the routes that miss the request, and ranks the rest by predicted time.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/select/evaluate.hpp"
#include "core/select/request.hpp"

namespace polygemm::core {

struct Choice {
  Candidate route;
  std::vector<Refusal> refused;
  std::vector<Refusal> withdrawn;  ///< Those of them that would have been chosen.
  bool is_tuned = false;
};

/// Says what a kernel got wrong on the device, or nothing if it may be chosen.
using Vetting = std::function<std::string(const KernelDescriptor&)>;

/// Among the routes of one kernel and no emulation. Its kernel is null if all refuse, and `closest`
/// then says why.
Choice best_route(const Request& request, const Vetting& failure_of, std::vector<Refusal>& closest);

/// Throws, with the reasons, if every kernel refuses.
Choice choose_route(const Request& request, const Vetting& failure_of = {});

}  // namespace polygemm::core
