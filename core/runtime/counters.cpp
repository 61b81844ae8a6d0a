#include "core/runtime/counters.hpp"

#include <atomic>
#include <mutex>

#include "core/base/float_environment.hpp"
#include "core/base/log.hpp"
#include "core/steps/portable/source.hpp"

namespace polygemm {
namespace core {
namespace {

/// Every access to it is atomic.
EmulationCounts counted_on_host;
std::atomic<bool> counting_is_asked = false;

struct DeviceCounters {
  const GpuBackend* gpu;
  Queue queue;  ///< It has no stream.
  EmulationCounts::Count* counts;
  const DeviceCounters* next;
};

/// The list only grows, so a reader needs no lock, which a forked child might find taken.
std::atomic<const DeviceCounters*> first_counters = nullptr;

/// They are zeroed on a private stream, because the caller's may be capturing a graph, and other
/// streams may use them at once.
EmulationCounts::Count* new_counters(const GpuBackend& gpu, Queue queue) {
  void* data = nullptr;
  gpu.with_private_stream([&](void* stream) {
    queue.stream = stream;
    Allocation allocation(gpu, queue, sizeof(EmulationCounts));
    const EmulationCounts zeros;
    gpu.copy(allocation.data(), &zeros, sizeof zeros, queue);
    data = allocation.keep();
  });
  return static_cast<EmulationCounts::Count*>(data);
}

EmulationCounts read_counters(const DeviceCounters& counters) {
  Queue queue = counters.queue;
  const ContextScope scope(*counters.gpu, queue);
  EmulationCounts counts;
  counters.gpu->with_private_stream([&](void* stream) {
    queue.stream = stream;
    counters.gpu->copy(&counts, counters.counts, sizeof counts, queue);
  });
  return counts;
}

}  // namespace

bool is_counting() {
  return (counting_is_asked.load(std::memory_order_relaxed) || logs()) && !Uncounted::is_in_force();
}

EmulationCounts::Count products_in(const ConstMatrix& d) {
  return {static_cast<std::uint64_t>(d.batch), static_cast<std::uint64_t>(count_of(d))};
}

void count_not_planned(const ConstMatrix& d) {
  if (!is_counting()) return;
  const auto [products, elements] = products_in(d);
  EmulationCounts::Count& count = counted_on_host[EmulationOutcome::not_planned];
  std::atomic_ref(count.products).fetch_add(products, std::memory_order_relaxed);
  std::atomic_ref(count.elements).fetch_add(elements, std::memory_order_relaxed);
}

EmulationCounts::Count* counters_on(const Placement& placement) {
  if (!is_counting()) return nullptr;
  const GpuBackend* const gpu = placement.gpu();
  if (gpu == nullptr) return counted_on_host.by_outcome.data();
  const Queue queue{placement.queue().platform, nullptr, placement.queue().device};
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  for (const DeviceCounters* known = first_counters; known != nullptr; known = known->next) {
    if (known->gpu == gpu && known->queue.device == queue.device) return known->counts;
  }
  try {
    first_counters = new DeviceCounters{gpu, queue, new_counters(*gpu, queue), first_counters};
    return first_counters.load()->counts;
  } catch (const NoWorkspace&) {
    return nullptr;
  }
}

}  // namespace core

bool count_emulation(bool is_on) { return core::counting_is_asked.exchange(is_on); }

EmulationCounts emulation_counts() {
  const core::DefaultFloatEnvironment environment;
  EmulationCounts all;
  for (const EmulationOutcome outcome : emulation_outcomes) {
    EmulationCounts::Count& count = core::counted_on_host[outcome];
    all[outcome] = {std::atomic_ref(count.products).load(std::memory_order_relaxed),
                    std::atomic_ref(count.elements).load(std::memory_order_relaxed)};
  }
  for (const auto* known = core::first_counters.load(); known != nullptr; known = known->next)
    all = all + core::read_counters(*known);
  return all;
}

}  // namespace polygemm
