#include "core/base/threads.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

using core::parallel_for;

/// Calls `body` once on each of the pool's threads, since no call ends until all have begun.
/// Returns false if some never came.
template <class Body>
bool on_every_thread(const Body& body) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  std::atomic<int> arrived = 0;
  std::atomic<bool> have_met = true;
  parallel_for({}, core::plain_threads(), [&](std::int64_t /*index*/) {
    for (++arrived; arrived < core::plain_threads() && have_met; std::this_thread::yield()) {
      if (std::chrono::steady_clock::now() > deadline) have_met = false;
    }
    body();
  });
  return have_met;
}

bool every_thread_comes() {
  return on_every_thread([] {});
}

TEST(ThreadPool, NestedLoopsFromManyThreadsTakeEachIndexOnce) {
  constexpr std::int64_t side = 24;
  std::vector<std::atomic<int>> visits(side * side * side);
  const auto visit_plane = [&](std::int64_t plane) {
    parallel_for({}, side, [&](std::int64_t row) {
      parallel_for({}, side,
                   [&](std::int64_t col) { ++visits[(plane * side + row) * side + col]; });
    });
  };
  std::vector<std::jthread> callers(side);
  for (std::int64_t plane = 0; plane < side; ++plane)
    callers[plane] = std::jthread(visit_plane, plane);
  callers.clear();
  EXPECT_THAT(std::vector<int>(visits.begin(), visits.end()), testing::Each(1));
}

TEST(ThreadPool, ItsThreadsServeOneLoopAfterAnother) {
  constexpr int loops = 50;
  std::mutex mutex;
  std::set<pid_t> threads;
  for (int loop = 0; loop < loops; ++loop) {
    ASSERT_TRUE(on_every_thread([&] {
      const std::scoped_lock lock(mutex);
      threads.insert(gettid());
    }));
  }
  // A stall of the whole process may outlast the workers' patience.
  EXPECT_LT(std::ssize(threads), 3 * core::plain_threads());
}

TEST(ThreadPool, AnExceptionReachesTheCallerAndThePoolGoesOn) {
  const std::thread::id caller = std::this_thread::get_id();
  const auto fail_in_a_worker = [&] {
    if (std::this_thread::get_id() != caller || core::plain_threads() == 1)
      throw std::runtime_error("from a task");
  };
  EXPECT_THAT([&] { on_every_thread(fail_in_a_worker); },
              testing::ThrowsMessage<std::runtime_error>("from a task"));
  EXPECT_TRUE(every_thread_comes());
}

TEST(ThreadPool, TasksRoundToNearestAndWorkersTakeNoSignals) {
  const std::thread::id caller = std::this_thread::get_id();
  std::fesetround(FE_UPWARD);
  EXPECT_TRUE(on_every_thread([&] {
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    EXPECT_EQ(sigismember(&blocked, SIGUSR1) == 1, std::this_thread::get_id() != caller);
  }));
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

TEST(ThreadPoolDeathTest, AChildForkedInTheMiddleOfALoopHasThreadsOfItsOwn) {
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) parallel_for({}, 64, [](std::int64_t /*index*/) {});
  });
  ASSERT_TRUE(every_thread_comes());
  EXPECT_EXIT(std::_Exit(every_thread_comes() ? 7 : 1), testing::ExitedWithCode(7), "");
}

TEST(ThreadPoolDeathTest, ItWorksInExitHandlers) {
  const auto use_and_exit = [] {
    std::atexit([] { std::_Exit(every_thread_comes() ? 7 : 1); });
    every_thread_comes();
    std::exit(0);
  };
  EXPECT_EXIT(use_and_exit(), testing::ExitedWithCode(7), "");
}

TEST(ThreadPoolDeathTest, TheCallerDoesAllTheWorkWhileNoThreadCanStart) {
  const auto work_without_stacks = [] {
    pthread_attr_t usual;
    pthread_getattr_default_np(&usual);
    pthread_attr_t impossible;
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
    pthread_setattr_default_np(&impossible);
    const std::thread::id caller = std::this_thread::get_id();
    std::atomic<int> done_here = 0;
    parallel_for({}, 100, [&](std::int64_t /*index*/) {
      done_here += std::this_thread::get_id() == caller ? 1 : 0;
    });
    pthread_setattr_default_np(&usual);
    std::_Exit(done_here == 100 && every_thread_comes() ? 7 : 1);
  };
  EXPECT_EXIT(work_without_stacks(), testing::ExitedWithCode(7), "");
}

TEST(ThreadPoolDeathTest, IdleWorkersEndAndOthersStartLater) {
  const auto outlive_the_workers = [] {
    static std::atomic<int> ended = 0;
    struct Witness {
      ~Witness() { ++ended; }
    };
    alarm(120);
    on_every_thread([] { thread_local const Witness witness; });
    while (ended < core::plain_threads() - 1)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    std::_Exit(every_thread_comes() ? 7 : 1);
  };
  EXPECT_EXIT(outlive_the_workers(), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace polygemm::test
