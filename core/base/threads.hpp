// Spreads host work over the caller's execution space, or over plain threads if it lent none.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <thread>
#include <vector>

#include "core/base/float_environment.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::core {

/// `OMP_NUM_THREADS` if that is set, and else the processors that the process may use.
inline int plain_threads() {
  static const int count = [] {
    constexpr long most = 4096;
    const char* named = std::getenv("OMP_NUM_THREADS");
    const long wanted = named == nullptr ? 0 : std::strtol(named, nullptr, 10);
    return static_cast<int>(
        std::clamp<long>(wanted > 0 ? wanted : std::thread::hardware_concurrency(), 1, most));
  }();
  return count;
}

/// An atomic maximum.
template <class T>
void raise_to(T& shared, T candidate) {
  const std::atomic_ref atomic(shared);
  for (T seen = atomic; seen < candidate;) {
    if (atomic.compare_exchange_weak(seen, candidate)) return;
  }
}

/// `body` must not throw, and each call should be worth starting a thread for.
template <class Body>
void parallel_for(const Queue& queue, std::int64_t count, const Body& body) {
  if (queue.parallel_for.run != nullptr) {
    const auto call = [](const void* state, std::int64_t index) {
      // The caller's threads each have an environment of their own.
      const DefaultFloatEnvironment environment;
      (*static_cast<const Body*>(state))(index);
    };
    queue.parallel_for.run(queue.parallel_for.context, count, call, &body);
    return;
  }
  std::atomic<std::int64_t> next = 0;
  const auto work = [&] {
    for (std::int64_t index = next++; index < count; index = next++) body(index);
  };

  std::vector<std::jthread> helpers;
  try {
    while (std::ssize(helpers) + 1 < std::min<std::int64_t>(count, plain_threads()))
      helpers.emplace_back(work);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same.
  }
  work();
}

/// The same for work that needs memory of its own. Each thread gets one of what `make` returns, and
/// all are made before any work starts, so `make` may throw.
template <class Make, class Body>
void parallel_for(const Queue& queue, std::int64_t count, const Make& make, const Body& body) {
  std::vector<decltype(make())> states;
  while (std::ssize(states) < std::min<std::int64_t>(count, plain_threads()))
    states.push_back(make());
  std::atomic<std::int64_t> next = 0;
  parallel_for(queue, std::ssize(states), [&](std::int64_t worker) {
    for (std::int64_t index = next++; index < count; index = next++) body(states[worker], index);
  });
}

}  // namespace polygemm::core
