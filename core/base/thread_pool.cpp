#include "core/base/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "core/base/blocked_signals.hpp"
#include "core/base/per_process.hpp"

namespace polygemm::core {
namespace {

/// A process whose own threads have all called `pthread_exit` lives until the workers end too.
constexpr std::chrono::seconds worker_patience{1};

/// A loop in progress, on its caller's stack.
struct Loop {
  std::int64_t count;
  ParallelFor::Body body;
  const void* state;
  std::atomic<std::int64_t> next = 0;
  int helpers = 0;  ///< The workers that are inside it.
  Loop* older = nullptr;

  void work() noexcept {
    for (std::int64_t index = next++; index < count; index = next++) body(state, index);
  }
};

/// A caller works on its own loop, and then waits only for the indices that workers have begun. So
/// no loop waits for a worker to become free, and nested loops cannot deadlock.
class ThreadPool {
 public:
  void run(Loop& loop) {
    // A cancelled wait would take the loop from under its helpers.
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    offer(loop);
    loop.work();
    withdraw(loop);
    pthread_setcancelstate(cancellation, nullptr);
  }

 private:
  void offer(Loop& loop) {
    const auto wanted = static_cast<int>(std::min<std::int64_t>(loop.count, plain_threads())) - 1;
    std::unique_lock lock(mutex_);
    loop.older = newest_;
    newest_ = &loop;
    const int woken = std::min(wanted, workers_ - busy_);
    const int started = std::min(wanted - woken, plain_threads() - 1 - workers_);
    workers_ += started;
    lock.unlock();
    for (int worker = 0; worker < woken; ++worker) has_work_.notify_one();
    for (int worker = 0; worker < started; ++worker) start_worker();
  }

  void withdraw(Loop& loop) {
    std::unique_lock lock(mutex_);
    Loop** link = &newest_;
    while (*link != &loop) link = &(*link)->older;
    *link = loop.older;
    has_left_.wait(lock, [&] { return loop.helpers == 0; });
  }

  void start_worker() {
    const auto serve_pool = [](void* pool) -> void* {
      pthread_setname_np(pthread_self(), "polygemm");
      static_cast<ThreadPool*>(pool)->serve();
      return nullptr;
    };
    const BlockedSignals blocked;
    if (pthread_t worker{}; pthread_create(&worker, nullptr, serve_pool, this) == 0) {
      pthread_detach(worker);
    } else {
      const std::scoped_lock lock(mutex_);
      --workers_;
    }
  }

  void serve() {
    std::unique_lock lock(mutex_);
    Loop* loop = nullptr;
    const auto finds_work = [&] {
      for (loop = newest_; loop != nullptr && loop->next >= loop->count;) loop = loop->older;
      return loop != nullptr;
    };
    while (has_work_.wait_for(lock, worker_patience, finds_work)) {
      ++loop->helpers;
      ++busy_;
      lock.unlock();
      loop->work();
      lock.lock();
      --busy_;
      if (--loop->helpers == 0) has_left_.notify_all();
    }
    --workers_;
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_left_;
  Loop* newest_ = nullptr;
  int workers_ = 0;
  int busy_ = 0;
};

[[gnu::constructor]] void start_pool() { PerProcess<ThreadPool>::start(); }

}  // namespace

int plain_threads() {
  static const int count = [] {
    constexpr long most = 4096;
    const char* named = std::getenv("OMP_NUM_THREADS");
    const long wanted = named == nullptr ? 0 : std::strtol(named, nullptr, 10);
    return static_cast<int>(
        std::clamp<long>(wanted > 0 ? wanted : std::thread::hardware_concurrency(), 1, most));
  }();
  return count;
}

ParallelFor thread_pool() {
  return {
      [](const void* /*context*/, std::int64_t count, ParallelFor::Body body, const void* state) {
        Loop loop{count, body, state};
        ThreadPool* const pool =
            count > 1 && plain_threads() > 1 ? PerProcess<ThreadPool>::get() : nullptr;
        pool != nullptr ? pool->run(loop) : loop.work();
      }};
}

}  // namespace polygemm::core
