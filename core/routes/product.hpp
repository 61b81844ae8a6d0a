// The way of a product that has no epilogue and no lists: validate, place, plan, execute.
#pragma once

#include <optional>

#include "core/routes/execute.hpp"
#include "core/runtime/placement.hpp"
#include "core/select/candidate.hpp"

namespace polygemm::core {

void run_product(const Queue& queue, const Problem& problem, const Options& options);
Plan plan_product(const Queue& queue, const Problem& problem, const Options& options);

Request placed_request(const Placement& placement, const Problem& problem, const Options& options);

/// Each thread keeps its latest routes, so that planning takes no lock. The next call may evict
/// one.
const Candidate& cached_route(const Placement& placement, const Request& request);
/// The same, but its kernel is null where a call would be refused.
const Candidate& cached_route_if_any(const Placement& placement, const Request& request);
/// Plans and executes, on memory that the device reaches. It makes do with what the pool can lend.
std::optional<RepeatableLaunch> run_request(const Placement& placement, const Problem& problem,
                                            const Request& request, void* workspace);
/// If `POLYGEMM_LOG` asks for it.
void log_plan(const Placement& placement, const Request& request);

/// Asks the planner about a device, present or not. It refers to what it is made from.
class Planning {
 public:
  /// For the target that the options name, and else for the queue's device.
  Planning(const Queue& queue, const Options& options);
  Planning(const Placement& placement, const Options& options);

  [[nodiscard]] const Target& target() const { return target_; }
  /// Null for a named target.
  [[nodiscard]] const Placement* placement() const { return placement_; }
  [[nodiscard]] bool is_offloaded() const {
    return placement_ != nullptr && placement_->offload_gpu() != nullptr;
  }

  [[nodiscard]] Request request(const Problem& problem) const { return request(problem, options_); }
  [[nodiscard]] Request request(const Problem& problem, const Options& options) const;
  /// A named target that has only locked kernels for it gets the plan of one, with a warning.
  [[nodiscard]] Plan plan(const Request& request) const;
  /// Its kernel is null where a call would be refused.
  [[nodiscard]] Candidate route_if_any(const Request& request) const;

 private:
  const Options& options_;
  std::optional<Placement> own_;
  const Placement* placement_;
  Target target_;
};

}  // namespace polygemm::core
