// Threads that stay awake between one short task and the next. Those of the pool sleep at once, and
// in a virtual machine they wake about a millisecond later, when such a task should be over.
#pragma once

#include <cstdint>
#include <functional>

namespace polygemm::core {

/// Calls `body` with each index below `count` that finds a thread in time, and with 0 at least. So
/// the calls must share their work out among themselves. They must not throw. It returns false,
/// having done nothing, while the crew works for another thread.
bool run_with_crew(std::int64_t count, const std::function<void(std::int64_t)>& body);

}  // namespace polygemm::core
