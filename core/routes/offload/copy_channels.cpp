#include "core/routes/offload/copy_channels.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

#include "core/base/crew.hpp"
#include "core/base/threads.hpp"

namespace polygemm::core {

namespace {

/// Sixteen channels saturate any link to a GPU, and one more lends its stream to the kernels.
constexpr std::size_t enough_channels = 17;

}  // namespace

CopyChannels::CopyChannels(const Placement& placement, std::int64_t wanted)
    : stock_(Stock<CopyChannel>::of(placement)) {
  const GpuBackend& gpu = *placement.gpu();
  const std::scoped_lock lock(Stock<CopyChannel>::mutex);
  while (std::ssize(stock_.idle) < wanted &&
         (stock_.made < enough_channels || stock_.idle.empty())) {
    // The destructor must be able to return channels without allocating.
    stock_.idle.reserve(stock_.made + 1);
    const auto [stream, buffer] = gpu.open_copy_channel(CopyChannel::buffer_bytes);
    stock_.idle.push_back({&gpu,
                           {placement.queue().platform, stream, placement.queue().device},
                           static_cast<std::byte*>(buffer)});
    ++stock_.made;
  }
  const auto first = stock_.idle.end() - std::min(std::ssize(stock_.idle), wanted);
  channels_.assign(first, stock_.idle.end());
  stock_.idle.erase(first, stock_.idle.end());
}

CopyChannels::~CopyChannels() {
  const std::scoped_lock lock(Stock<CopyChannel>::mutex);
  stock_.idle.insert(stock_.idle.end(), channels_.begin(), channels_.end());
}

void CopyChannels::share(std::size_t count,
                         const std::function<void(std::size_t, const CopyChannel&)>& body) const {
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
  const auto work = [&](std::int64_t worker) {
    try {
      for (std::size_t index = next++; index < count; index = next++)
        body(index, channels_[worker]);
    } catch (...) {
      next = count;
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  };
  const auto workers = static_cast<std::int64_t>(std::min(count, channels_.size()));
  // Held by reference, it takes nothing from the heap, which must not fail a result's delivery.
  if (workers < 2 || !run_with_crew(workers, std::cref(work))) parallel_for({}, workers, work);
  if (failure) std::rethrow_exception(failure);
}

OwnStream::OwnStream(const Placement& shared)
    : channel_(shared, 1), own_(channel_.all().front().queue, {}) {
  shared.gpu()->wait(shared.queue());
}

OwnStream::~OwnStream() {
  try {
    own_.gpu()->wait(own_.queue());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the call's work has ended.
  }
}

}  // namespace polygemm::core
