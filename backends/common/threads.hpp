// Spreads host work over the caller's execution space, or over plain threads if it lent none.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <system_error>
#include <thread>
#include <vector>

#include "polygemm/queue.hpp"

namespace polygemm::common {

/// `body` must not throw, and each call should be worth starting a thread for.
template <class Body>
void parallel_for(const Queue& queue, std::int64_t count, const Body& body) {
  if (queue.parallel_for.run != nullptr) {
    const auto call = [](const void* state, std::int64_t index) {
      (*static_cast<const Body*>(state))(index);
    };
    queue.parallel_for.run(queue.parallel_for.context, count, call, &body);
    return;
  }
  std::atomic<std::int64_t> next = 0;
  const auto work = [&] {
    for (std::int64_t index = next++; index < count; index = next++) body(index);
  };
  static const std::int64_t cores = std::thread::hardware_concurrency();
  std::vector<std::jthread> helpers;
  try {
    while (std::ssize(helpers) + 1 < std::min(count, cores)) helpers.emplace_back(work);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same.
  }
  work();
}

}  // namespace polygemm::common
