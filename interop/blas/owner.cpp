// A driver takes over 100 ns to say where one pointer lies, so it is asked as seldom as is safe.
#include "interop/blas/owner.hpp"

#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdint>

#include "interop/blas/gpu.hpp"

namespace polygemm::drop_in {
namespace {

using Clock = std::chrono::steady_clock;

std::uintptr_t address_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

const std::uintptr_t first_break = address_of(sbrk(0));

/// This is where `malloc` puts small blocks. No driver maps anything there.
bool is_below_the_break(const void* data) {
  return first_break != 0 && address_of(data) >= first_break &&
         address_of(data) < address_of(sbrk(0));
}

/// A page that was found to be the host's.
struct HostPage {
  static constexpr std::uintptr_t bytes = 4096;
  /// To become a GPU's, a page must be unmapped and then mapped by a driver, which takes longer.
  static constexpr std::chrono::microseconds trusted_for{20};

  std::uintptr_t index = 0;
  Clock::time_point trusted_until;
};

}  // namespace

std::optional<Queue> owner_of(const Call& call) {
  const std::array pointers{static_cast<const void*>(call.c), call.a, call.b};
  thread_local std::array<HostPage, 3> latest;
  std::optional<Clock::time_point> now;
  for (std::size_t role = 0; role < pointers.size(); ++role) {
    const void* const data = pointers[role];
    if (is_below_the_break(data)) continue;
    if (!now) now = Clock::now();
    const std::uintptr_t page = address_of(data) / HostPage::bytes;
    if (latest[role].index == page && *now < latest[role].trusted_until) continue;
    if (has_lost_runtime()) return {};
    const Queue queue = queue_for(data);
    if (queue.platform != Platform::host) return queue;
    latest[role] = {page, *now + HostPage::trusted_for};
  }
  return {};
}

}  // namespace polygemm::drop_in
