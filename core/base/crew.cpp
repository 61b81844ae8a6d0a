#include "core/base/crew.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <thread>

#include "core/base/blocked_signals.hpp"
#include "core/base/per_process.hpp"

namespace polygemm::core {
namespace {

class Crew {
 public:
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

[[gnu::constructor]] void start_crew() { PerProcess<Crew>::start(); }

}  // namespace

bool run_with_crew(std::int64_t count, const std::function<void(std::int64_t)>& body) {
  Crew* const crew = PerProcess<Crew>::get();
  return crew != nullptr && crew->try_run(count, body);
}

}  // namespace polygemm::core
