#include "core/staging/lanes.hpp"

#include <map>
#include <mutex>
#include <utility>

#include "core/lifetime.hpp"

namespace polygemm::core {

struct Lanes::Stock {
  /// These fill any link to a GPU.
  static constexpr std::size_t enough = 16;

  std::vector<Lane> idle;
  std::size_t made = 0;

  static inline std::mutex mutex;

  static Stock& of(const Placement& placement) {
    static auto& all = immortal(std::map<std::pair<const GpuBackend*, Context>, Stock>());
    const std::scoped_lock lock(mutex);
    return all[{placement.gpu(), placement.context()}];
  }
};

Lanes::Lanes(const Placement& placement, std::int64_t wanted) : stock_(Stock::of(placement)) {
  const GpuBackend& gpu = *placement.gpu();
  const std::scoped_lock lock(Stock::mutex);
  while (std::ssize(stock_.idle) < wanted && (stock_.made < Stock::enough || stock_.idle.empty())) {
    // Giving lanes back must not need memory.
    stock_.idle.reserve(stock_.made + 1);
    const auto [stream, buffer] = gpu.open_lane(Lane::buffer_bytes);
    stock_.idle.push_back({&gpu,
                           {placement.queue().platform, stream, placement.queue().device},
                           static_cast<std::byte*>(buffer)});
    ++stock_.made;
  }
  const auto first = stock_.idle.end() - std::min(std::ssize(stock_.idle), wanted);
  lanes_.assign(first, stock_.idle.end());
  stock_.idle.erase(first, stock_.idle.end());
}

Lanes::~Lanes() {
  const std::scoped_lock lock(Stock::mutex);
  stock_.idle.insert(stock_.idle.end(), lanes_.begin(), lanes_.end());
}

}  // namespace polygemm::core
