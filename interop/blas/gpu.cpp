#include "interop/blas/gpu.hpp"

#include <pthread.h>

#include <atomic>
#include <vector>

#include "interop/blas/report.hpp"
#include "interop/blas/settings.hpp"
#include "polygemm/inventory.hpp"

namespace polygemm::drop_in {
namespace {

std::atomic<bool> may_have_runtime = false;
std::atomic<bool> is_lost = false;
std::atomic<bool> is_given_up = false;

Gpu gpu_named(const std::string& backend, int device) {
  Gpu gpu{Queue::host(), settings().options, backend + ":" + std::to_string(device)};
  gpu.queue.device = device;
  gpu.options.backend = backend;
  return gpu;
}

const Gpu* find_own_gpu() {
  const Inventory found = inventory();
  std::vector<DeviceInfo> gpus = found.devices;
  std::erase_if(gpus, [](const DeviceInfo& device) {
    return !device.usable || device.backend == "cpu" || device.backend == "systolic";
  });
  if (gpus.empty()) {
    for (const std::string& words : found.notes) note({words});
    may_have_runtime = false;
    return nullptr;
  }
  const DeviceInfo& device = gpus[settings().local_rank % gpus.size()];
  auto* const gpu = new Gpu(gpu_named(device.backend, device.index));
  const auto sharers = (settings().local_ranks + std::ssize(gpus) - 1) / std::ssize(gpus);
  if (sharers > 1 && gpu->options.workspace == Workspace{})
    gpu->options.workspace.bytes = static_cast<std::size_t>(device.memory_bytes / 2 / sharers);
  return gpu;
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] { is_lost = may_have_runtime.load(); });
}

}  // namespace

Gpu gpu_of(const Queue& queue) {
  may_have_runtime = true;
  return gpu_named(queue.platform == Platform::cuda ? "cuda" : "hip", queue.device);
}

const Gpu* own_gpu() {
  if (is_lost || is_given_up) return nullptr;
  // This is set first, as a child would wait for ever on a search that its parent had begun.
  static std::atomic<bool> has_looked = false;
  if (!has_looked.exchange(true)) may_have_runtime = true;
  try {
    static const Gpu* const gpu = find_own_gpu();
    return gpu;
  } catch (const std::exception& failure) {
    // The next call looks again.
    note({"no GPU was found: ", failure.what()});
    return nullptr;
  }
}

void give_up_own_gpu() { is_given_up = true; }

bool has_lost_runtime() { return is_lost; }

}  // namespace polygemm::drop_in
