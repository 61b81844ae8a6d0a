// The threads on which host work runs when the caller lends none. They start when work first needs
// them, serve every caller, and end after a pause in the work.
//
// The library exports only its interface, so a module or a program that links this has a pool of
// its own. An idle pool has no threads.
#pragma once

#include "polygemm/queue.hpp"

namespace polygemm::core {

/// `OMP_NUM_THREADS` if that is set, and else the processors that the process may use.
int plain_threads();

/// Runs a loop on the calling thread and on up to `plain_threads() - 1` others. It may be called
/// from any thread, from inside a loop, after a fork and while the process exits. It takes nothing
/// from the heap, and if no thread can start then the caller does all the work.
ParallelFor thread_pool();

}  // namespace polygemm::core
