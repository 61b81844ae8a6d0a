#include "backends/cpu/blas_environment.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "core/base/float_environment.hpp"

namespace polygemm::cpu {
namespace {

/// OpenBLAS's own threads serve every caller, so the first user sets their environment and the last
/// restores it. Nothing else ever changes it, so once it is found to be the default it is left
/// alone.
struct SharedThreads {
  std::mutex mutex;
  int users = 0;
  /// The process and thread count at that finding. A change of either may bring new threads.
  std::pair<pid_t, int> in_order;
} shared_threads;

struct Visit {
  bool is_default;
  int awaited;
  std::thread::id caller = std::this_thread::get_id();
  std::atomic<int> arrived = 0;
  std::atomic<bool> was_in_order = true;

  static void run(void* state) {
    Visit& visit = *static_cast<Visit*>(state);
    thread_local std::optional<core::DefaultFloatEnvironment> environment;
    if (std::this_thread::get_id() != visit.caller) {
      environment.reset();
      if (visit.is_default && environment.emplace().changed_nothing()) environment.reset();
      if (environment) visit.was_in_order = false;
    }
    // A thread that finished early could be given a second share, and another none.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    for (++visit.arrived; visit.arrived < visit.awaited; std::this_thread::yield()) {
      if (std::chrono::steady_clock::now() < deadline) continue;
      visit.was_in_order = false;
      return;
    }
  }
};

}  // namespace

BlasEnvironment::BlasEnvironment(const Blas& blas) : blas_(blas) {
  if (blas.run_on_team_ != nullptr) {
    set_in_each_thread(true);
  } else if (blas.run_on_threads_ != nullptr && blas.thread_count_ != nullptr) {
    const std::scoped_lock lock(shared_threads.mutex);
    const std::pair now{getpid(), blas.thread_count_()};
    if (shared_threads.in_order == now) return;
    is_shared_ = shared_threads.users > 0 || !set_in_each_thread(true);
    if (is_shared_) {
      ++shared_threads.users;
    } else {
      shared_threads.in_order = now;
    }
  }
}

BlasEnvironment::~BlasEnvironment() {
  if (blas_.run_on_team_ != nullptr) set_in_each_thread(false);
  if (!is_shared_) return;
  const std::scoped_lock lock(shared_threads.mutex);
  if (--shared_threads.users == 0) set_in_each_thread(false);
}

bool BlasEnvironment::set_in_each_thread(bool is_default) const {
  const int count = blas_.thread_count_ != nullptr ? blas_.thread_count_() : 0;
  if (blas_.run_on_team_ != nullptr) {
    // OpenMP runs it once on each thread of the team, and a count of zero means its usual one.
    Visit visit{is_default, 0};
    blas_.run_on_team_(Visit::run, &visit, static_cast<unsigned>(count), 0);
    return visit.was_in_order;
  }
  Visit visit{is_default, count};
  blas_.threads().run(
      &blas_, count, [](const void* state, std::int64_t) { Visit::run(const_cast<void*>(state)); },
      &visit);
  return visit.was_in_order;
}

}  // namespace polygemm::cpu
