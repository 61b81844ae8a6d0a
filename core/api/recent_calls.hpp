// A cache of a thread's latest GPU calls that came down to a single multiply. A call that differs
// from one of them only in its addresses and factors needs no planning and few checks, so it costs
// the host little more than the launch itself.
#pragma once

#include <list>

#include "core/routes/repeatable_launch.hpp"

namespace polygemm::core {

class RecentCalls {
 public:
  /// Returns false, having done nothing, unless a remembered launch can serve the call.
  bool repeat(const Queue& queue, const Problem& problem, const Options& options);

  /// The call has already run, so this ignores a failure to allocate.
  void remember(const Queue& queue, const Problem& problem, const Options& options,
                const Placement& placement, RepeatableLaunch launch);

 private:
  struct Remembered {
    Problem form;
    Queue queue;
    Options options;
    const GpuBackend* backend;
    Context context;
    RepeatableLaunch launch;
  };

  std::list<Remembered> calls_;
};

}  // namespace polygemm::core
