#include "core/routes/offload/copy_channels.hpp"

#include <map>
#include <mutex>
#include <utility>

#include "core/base/lifetime.hpp"

namespace polygemm::core {

struct CopyChannels::Stock {
  /// Sixteen channels saturate any link to a GPU, and one more lends its stream to the kernels.
  static constexpr std::size_t enough = 17;

  std::vector<CopyChannel> idle;
  std::size_t made = 0;

  static inline std::mutex mutex;

  static Stock& of(const Placement& placement) {
    static auto& all = immortal(std::map<std::pair<const GpuBackend*, Context>, Stock>());
    const std::scoped_lock lock(mutex);
    return all[{placement.gpu(), placement.context()}];
  }
};

CopyChannels::CopyChannels(const Placement& placement, std::int64_t wanted)
    : stock_(Stock::of(placement)) {
  const GpuBackend& gpu = *placement.gpu();
  const std::scoped_lock lock(Stock::mutex);
  while (std::ssize(stock_.idle) < wanted && (stock_.made < Stock::enough || stock_.idle.empty())) {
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
  const std::scoped_lock lock(Stock::mutex);
  stock_.idle.insert(stock_.idle.end(), channels_.begin(), channels_.end());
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
