#include "core/routes/offload/copy_channels.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "core/base/blocked_signals.hpp"
#include "core/base/lifetime.hpp"
#include "core/base/threads.hpp"

namespace polygemm::core {

namespace {

/// Threads that stay awake between one list of copies and the next. Those of the pool sleep at
/// once, and in a virtual machine they wake about a millisecond later, when a call should be nearly
/// over.
class Crew {
 public:
  /// Returns false, having done nothing, while it works for another thread.
  bool try_run(std::int64_t count, const std::function<void(std::int64_t)>& body) {
    if (is_hired_.exchange(true)) return false;
    body_ = &body;
    count_ = count;
    next_ = 1;
    is_open_ = true;
    call_members();
    body(0);
    is_open_ = false;
    while (inside_ > 0) std::this_thread::yield();
    is_hired_ = false;
    return true;
  }

 private:
  static constexpr std::chrono::milliseconds time_awake{1};
  /// A process whose own threads have all called `pthread_exit` lives until these end too.
  static constexpr std::chrono::seconds time_asleep{1};

  void call_members() {
    std::unique_lock lock(mutex_);
    ++round_;
    try {
      for (; members_ < count_ - 1; ++members_) {
        const BlockedSignals blocked;
        std::thread([this] { serve(); }).detach();
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads do the work.
    }
    lock.unlock();
    has_round_.notify_all();
  }

  void serve() {
    for (std::uint64_t seen = 0; awaits_round_after(seen);) {
      seen = round_;
      // It counts itself in before it looks, so the caller cannot leave while it has the body.
      ++inside_;
      if (is_open_) {
        if (const std::int64_t index = next_++; index < count_) (*body_)(index);
      }
      --inside_;
    }
  }

  /// Returns false if none came, and the thread is then no longer a member.
  bool awaits_round_after(std::uint64_t seen) {
    const auto bedtime = std::chrono::steady_clock::now() + time_awake;
    for (; std::chrono::steady_clock::now() < bedtime; std::this_thread::yield()) {
      if (round_ != seen) return true;
    }
    std::unique_lock lock(mutex_);
    if (has_round_.wait_for(lock, time_asleep, [&] { return round_ != seen; })) return true;
    --members_;
    return false;
  }

  std::atomic<bool> is_hired_ = false;
  std::atomic<bool> is_open_ = false;
  const std::function<void(std::int64_t)>* body_ = nullptr;
  std::int64_t count_ = 0;
  std::atomic<std::int64_t> next_ = 0;
  std::atomic<int> inside_ = 0;
  std::atomic<std::uint64_t> round_ = 0;
  std::mutex mutex_;
  std::condition_variable has_round_;
  std::int64_t members_ = 0;
};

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

void CopyChannels::share(const std::function<void(std::int64_t)>& body) const {
  if (channels_.size() == 1) return body(0);
  // Its threads may outlive the program's own destructors.
  static Crew& crew = *new Crew();
  if (!crew.try_run(std::ssize(channels_), body)) parallel_for({}, std::ssize(channels_), body);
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
