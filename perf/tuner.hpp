// Times the ways in which a device can compute one product.
#pragma once

#include <string>
#include <vector>

#include "perf/batch_caller.hpp"

namespace polygemm::perf {

struct Candidate {
  std::string kernel;  ///< As `Options::kernel` spells it; empty for the planner's choice.
  Plan plan;
  double seconds = 0;
};

struct Tuned {
  std::vector<Candidate> candidates;  ///< The planner's comes first.
  std::size_t winner = 0;
  std::string key;      ///< Of its row in a tuning file.
  std::string failure;  ///< Why the winner's result is wrong, if it is.
};

Tuned tune(const verify::Machine& machine, const DeviceInfo& device, const Task& task,
           Options options, core::Batching batching);

}  // namespace polygemm::perf
