// A driver takes over 100 ns to say where one pointer lies, so it is asked as seldom as is safe.
#include "interop/blas/owner.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <ranges>

#include "interop/blas/engine.hpp"
#include "interop/blas/gpu.hpp"
#include "interop/blas/program_state.hpp"
#include "interop/blas/report.hpp"

namespace polygemm::drop_in {
namespace {

using Clock = std::chrono::steady_clock;

std::uintptr_t address_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

/// This is where static arrays lie, and where `malloc` puts small blocks. No driver maps anything
/// there.
bool is_below_the_break(const void* data) {
  return address_of(data) >= program_start().heap && address_of(data) < address_of(sbrk(0));
}

/// NVIDIA's driver reserves addresses in blocks of 2 MiB, but AMD's may take single pages.
const int block_bits = [] {
  const KeptErrno kept;
  return access("/dev/nvidiactl", F_OK) == 0 && access("/dev/kfd", F_OK) != 0 ? 21 : 12;
}();

/// The blocks of addresses in which this thread lately had a matrix of the host's. To become a
/// GPU's, one must be unmapped and then mapped by a driver, which takes longer than it is trusted.
class HostBlocks {
 public:
  [[nodiscard]] bool has(const void* data, Clock::time_point now) const {
    const Entry& entry = entries_[slot_of(data)];
    return entry.block == block_of(data) && now < entry.seen + trusted_for;
  }

  void note(const void* data, Clock::time_point now) {
    entries_[slot_of(data)] = {block_of(data), now};
  }

 private:
  static constexpr std::chrono::microseconds trusted_for{20};
  /// A prime, so that matrices a power of two apart do not evict each other.
  static constexpr std::size_t slots = 61;

  struct Entry {
    std::uintptr_t block = 0;
    Clock::time_point seen;
  };

  static std::uintptr_t block_of(const void* data) { return address_of(data) >> block_bits; }
  static std::size_t slot_of(const void* data) { return block_of(data) % slots; }

  std::array<Entry, slots> entries_{};
};

thread_local HostBlocks host_blocks;

}  // namespace

std::optional<Queue> owner_of(const void* data) {
  if (has_lost_runtime()) return {};
  const KeptErrno kept;
  try {
    if (const Queue queue = queue_for(data); queue.platform != Platform::host) return queue;
  } catch (const std::exception& failure) {
    // The call then goes on as it would have without this library.
    note({"a matrix was taken to be the host's: ", failure.what()});
  }
  return {};
}

std::optional<Queue> owner_of(const Call& call) {
  HostBlocks& known = host_blocks;
  const bool multiplies = has_terms(call);
  std::optional<Clock::time_point> now;
  for (const Role& role : std::views::reverse(roles)) {
    const void* const data = call.*role.data;
    if (data == nullptr || is_below_the_break(data)) continue;
    if (!now) now = Clock::now();
    if (!known.has(data, *now)) {
      if (const std::optional<Queue> owner = owner_of(data)) return owner;
    }
    // A and B need not exist if they are not read, and then say nothing of their blocks.
    if (multiplies || call.signature->writes(role.letter)) known.note(data, *now);
  }
  return {};
}

void note_end_on_host(const Call& call) {
  // A shorter call uses up little of the trust, and would feel the clock.
  constexpr std::int64_t fewest_terms = 4096;
  const auto capped = [](std::int64_t extent) {
    return std::min(extent, std::int64_t{fewest_terms});
  };
  if (capped(call.m) * capped(call.n) * capped(call.k) < fewest_terms || !has_terms(call) ||
      has_lost_runtime())
    return;
  std::optional<Clock::time_point> now;
  for (const Role& role : roles) {
    const void* const data = call.*role.data;
    if (data == nullptr || is_below_the_break(data)) continue;
    if (!now) now = Clock::now();
    host_blocks.note(data, *now);
  }
}

}  // namespace polygemm::drop_in
