// A thread's latest calls that came down to a single launch. Repeating one needs no checking,
// planning or describing of matrices, so it costs the host little more than the launch itself.
#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <utility>

#include "core/backend.hpp"
#include "core/problem.hpp"

namespace polygemm::core {

class RecentCalls {
 public:
  struct Call {
    Queue queue;
    Problem problem;
    Options options;
    const GpuBackend* backend;
    int device;
    Launch launch;
  };

  /// Returns false, having done nothing, unless this very call was remembered.
  bool repeat(const Queue& queue, const Problem& problem, const Options& options) {
    const auto call = std::ranges::find_if(calls_, [&](const Call& known) {
      return known.problem.d.data == problem.d.data && known.queue.platform == queue.platform &&
             known.queue.stream == queue.stream && known.queue.device == queue.device &&
             known.problem == problem && known.options == options;
    });
    if (call == calls_.end() || call->backend->selected_device() != call->device) return false;
    calls_.splice(calls_.begin(), calls_, call);
    call->launch();
    return true;
  }

  void remember(Call call) {
    calls_.push_front(std::move(call));
    if (calls_.size() > capacity) calls_.pop_back();
  }

 private:
  static constexpr std::size_t capacity = 32;
  std::list<Call> calls_;
};

}  // namespace polygemm::core
