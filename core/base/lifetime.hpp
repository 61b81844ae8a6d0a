// State that stays usable while a process exits, because callers may multiply in the destructors of
// their own static objects.
#pragma once

#include <utility>

namespace polygemm::core {

/// For initialising a static reference. The value is never destroyed.
template <class T>
T& immortal(T value) {
  return *new T(std::move(value));
}

/// The calling thread's `T`, freed when the thread ends. A later use gets a new one.
template <class T>
T& per_thread() {
  thread_local T* instance = nullptr;
  struct Owner {
    ~Owner() { delete std::exchange(instance, nullptr); }
  };
  if (instance == nullptr) {
    thread_local const Owner owner;
    instance = new T();
  }
  return *instance;
}

}  // namespace polygemm::core
