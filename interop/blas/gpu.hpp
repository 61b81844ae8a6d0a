// The GPU that serves this process's calls on host memory.
#pragma once

#include <string>

#include "interop/blas/cost.hpp"
#include "polygemm/options.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::drop_in {

struct Gpu {
  Queue queue;  ///< A host queue, so that calls return when they are done.
  Options options;
  std::string label;
  GpuRates rates{};
};

/// The one that a queue is on.
Gpu gpu_of(const Queue& queue);

/// That of this local rank. Null if there is none, if it has failed, or if `has_lost_runtime`.
const Gpu* own_gpu();
void give_up_own_gpu();

/// A GPU's runtime does not work in the child of a process that has started it.
bool has_lost_runtime();

}  // namespace polygemm::drop_in
