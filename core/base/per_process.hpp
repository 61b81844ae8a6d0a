// State that belongs to a process's threads, and so cannot pass to the child of a fork.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <new>

namespace polygemm::core {

/// The one `T` of this process. It is never destroyed, as its threads may outlive the program's own
/// destructors. The child of a fork gets a new one, since it has none of those threads, and one of
/// them may have held a mutex.
template <class T>
class PerProcess {
 public:
  /// To be called once, as the library loads.
  static void start() {
    if (pthread_atfork(nullptr, nullptr, renew) == 0) renew();
  }

  /// Null until `start` has succeeded.
  static T* get() { return instance(); }

 private:
  static std::atomic<T*>& instance() {
    static constinit std::atomic<T*> pointer = nullptr;
    return pointer;
  }

  static void renew() {
    alignas(T) static std::array<std::byte, sizeof(T)> storage;
    instance() = new (storage.data()) T();
  }
};

}  // namespace polygemm::core
