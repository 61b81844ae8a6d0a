// Spreads host work over the caller's execution space, or over the pool if it lent no threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <vector>

#include "core/base/float_environment.hpp"
#include "core/base/thread_pool.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::core {

/// An atomic maximum.
template <class T>
void raise_to(T& shared, T candidate) {
  const std::atomic_ref atomic(shared);
  for (T seen = atomic; seen < candidate;) {
    if (atomic.compare_exchange_weak(seen, candidate)) return;
  }
}

/// Each call of `body` should be worth waking a thread for, and has the default floating-point
/// environment. If one throws, the calls that have not begun are left out, and the exception comes
/// out of here once the others have ended.
template <class Body>
void parallel_for(const Queue& queue, std::int64_t count, const Body& body) {
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
  const auto guarded = [&](std::int64_t index) {
    const DefaultFloatEnvironment environment;
    try {
      if (!has_failed) body(index);
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  };
  const auto call = [](const void* state, std::int64_t index) {
    (*static_cast<decltype(guarded)*>(state))(index);
  };
  const ParallelFor threads =
      queue.parallel_for.run != nullptr ? queue.parallel_for : thread_pool();
  threads.run(threads.context, count, call, &guarded);
  if (failure) std::rethrow_exception(failure);
}

/// The same for work that needs memory of its own. Each thread gets one of what `make` returns, and
/// all are made before any work starts, so a failure of `make` leaves the output untouched.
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
