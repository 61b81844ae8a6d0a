// What is slow to make on a GPU, and so is kept for later calls.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "core/base/lifetime.hpp"
#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// The items of one context. Whoever takes or returns one must hold the mutex.
template <class Item>
struct Stock {
  std::vector<Item> idle;
  std::size_t made = 0;

  static inline std::mutex mutex;

  static Stock& of(const Placement& placement) {
    static auto& all = immortal(std::map<std::pair<const GpuBackend*, Context>, Stock>());
    const std::scoped_lock lock(mutex);
    return all[{placement.gpu(), placement.context()}];
  }
};

}  // namespace polygemm::core
