#include "interop/blas/gpu.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

#include "interop/blas/report.hpp"
#include "interop/blas/settings.hpp"
#include "polygemm/catalogue.hpp"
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

/// A product reaches about two thirds of the peak. A GPU that the catalogue lacks may be a slow
/// one.
std::int64_t rate_of(const DeviceInfo& device, Element element) {
  for (const TargetInfo& target : targets()) {
    const Peak* const peak =
        target.name == device.target ? target.peak_of(Format{element}) : nullptr;
    if (peak != nullptr)
      return std::max<std::int64_t>(static_cast<std::int64_t>(peak->rate() / 1.5e9), 1);
  }
  return element == Element::f32 ? 5000 : 200;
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
  auto gpu = std::make_unique<Gpu>(gpu_named(device.backend, device.index));
  const auto sharers = (settings().local_ranks + std::ssize(gpus) - 1) / std::ssize(gpus);
  gpu->rates = settings().rates.applied_to({.f32 = rate_of(device, Element::f32),
                                            .f64 = rate_of(device, Element::f64),
                                            .sharers = std::max(static_cast<int>(sharers), 1)});
  if (sharers > 1 && gpu->options.workspace == Workspace{})
    gpu->options.workspace.bytes = static_cast<std::size_t>(device.memory_bytes / 2 / sharers);
  return gpu.release();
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
