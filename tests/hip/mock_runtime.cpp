// Work runs only when its stream is synchronised, so a missing wait or a wrong stream shows.
#include "tests/hip/mock_runtime.hpp"

#include <elf.h>
#include <hip/hip_version.h>
#include <sys/mman.h>

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backends/hip/emulator/kernels.hpp"
#include "backends/hip/mfma/table.hpp"
#include "backends/hip/symbols.hpp"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
struct ihipStream_t {
  int device;
  std::vector<std::function<void()>> work;
  bool capturing = false;
};
struct ihipEvent_t {
  hipStream_t stream = nullptr;
  std::chrono::steady_clock::time_point time;
};
struct ihipModule_t {
  int device;
  std::string_view image;
};
struct ihipModuleSymbol_t {
  int device;
  bool is_pass;
  int index;
};
struct ihipMemPoolHandle_t {
  int device;
};

namespace {

using namespace polygemm;

struct Model {
  const char* product;
  const char* target;
  unsigned elf_machine;
  int devices;
  int processors;
};

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Model model() {
  const std::string name = setting("POLYGEMM_MOCK_HIP");
  if (name == "mi250x") return {"AMD Instinct MI250X", "gfx90a:sramecc+:xnack-", 0x3f, 2, 110};
  if (name == "mi300a") return {"AMD Instinct MI300A", "gfx942:sramecc+:xnack+", 0x4c, 1, 228};
  if (name == "mi355x") return {"AMD Instinct MI355X", "gfx950:sramecc+:xnack-", 0x4f, 1, 256};
  return {"AMD Instinct MI300X", "gfx942:sramecc+:xnack-", 0x4c, name == "none" ? 0 : 1, 304};
}

bool is_apu() { return setting("POLYGEMM_MOCK_HIP") == "mi300a"; }

struct Allocation {
  std::size_t bytes;
  int device;
  bool managed;
};

struct State {
  std::map<const std::byte*, Allocation> allocations;
  std::deque<ihipModule_t> modules;
  std::deque<ihipModuleSymbol_t> kernels;
  std::deque<ihipMemPoolHandle_t> pools;
  ihipStream_t default_stream{};
  void* registered = nullptr;  ///< Mapped at another address, as on a discrete GPU.
  bool capturing = false;
  int copies = 0;
  int launches = 0;
  int streams_and_pools = 0;
  std::optional<int> calls_to_failure;
  std::size_t pool_limit_bytes = std::numeric_limits<std::size_t>::max();
};

thread_local int selected_device = 0;
thread_local hipStreamCaptureMode capture_mode = hipStreamCaptureModeGlobal;

State& state() {
  static auto& own = *new State();
  return own;
}

/// Every function that threads may call at once starts with this.
[[nodiscard]] auto locked() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

/// As on a real device, nothing works after the first fault.
bool has_faulted() {
  const std::string last_good = setting("POLYGEMM_MOCK_HIP_COPIES");
  return !last_good.empty() && state().copies > std::stoi(last_good);
}

bool is_to_fail() {
  const auto lock = locked();
  std::optional<int>& left = state().calls_to_failure;
  return left && --*left == 0;
}

bool may_set_up() { return !state().capturing || capture_mode == hipStreamCaptureModeRelaxed; }

ihipStream_t& stream_of(hipStream_t stream) {
  if (stream != nullptr) return *stream;
  state().default_stream.device = selected_device;
  return state().default_stream;
}

hipError_t allocate(void** data, std::size_t bytes, int device, bool managed) {
  const auto lock = locked();
  // Like a driver's, it is never on the heap.
  *data = mmap(nullptr, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*data == MAP_FAILED) return hipErrorOutOfMemory;
  state().allocations[static_cast<std::byte*>(*data)] = {bytes, device, managed};
  return hipSuccess;
}

void run_on(int device, const emulator::Launch& launch) {
  emulator::Bounds bounds;
  const auto allow = [&](const void* data, std::size_t bytes) {
    bounds.allow({data, Element::u8, 1, static_cast<std::int64_t>(bytes), 0, 1}, true);
  };
  if (is_apu()) allow(reinterpret_cast<void*>(1), std::size_t{1} << 56);
  for (const auto& [data, allocation] : state().allocations) {
    if (allocation.managed || allocation.device == device) {
      allow(data, common::round_up(allocation.bytes, common::chunk_bytes));
    }
  }
  emulator::run(launch, bounds);
}

}  // namespace

namespace polygemm::test::mock {

void fail_call(int number) { state().calls_to_failure = number; }
bool has_failed_a_call() { return state().calls_to_failure.value_or(1) <= 0; }
int resources() { return state().streams_and_pools + static_cast<int>(state().allocations.size()); }
int copies() { return state().copies; }
int launches() { return state().launches; }
void limit_pools(std::size_t bytes) { state().pool_limit_bytes = bytes; }

std::function<void()> capture(hipStream_t stream, const std::function<void()>& work) {
  auto earlier = std::exchange(stream->work, {});
  stream->capturing = state().capturing = true;
  work();
  stream->capturing = state().capturing = false;
  return [stream, graph = std::exchange(stream->work, std::move(earlier))] {
    stream->work.insert(stream->work.end(), graph.begin(), graph.end());
  };
}

}  // namespace polygemm::test::mock

hipError_t hipRuntimeGetVersion(int* version) {
  const double named = std::strtod(setting("POLYGEMM_MOCK_HIP").c_str(), nullptr);
  const auto tenths = static_cast<int>(std::lround(10 * named));
  *version = tenths == 0 ? HIP_VERSION : tenths / 10 * 10'000'000 + tenths % 10 * 100'000;
  return hipSuccess;
}
hipError_t hipDeviceGetPCIBusId(char* address, int length, int device) {
  std::snprintf(address, length, "0001:%02x:02.3", 0xc1 + device);
  return hipSuccess;
}
hipError_t hipGetLastError() { return hipSuccess; }
const char* hipGetErrorString(hipError_t /*error*/) { return "the mock runtime refused"; }

hipError_t hipGetDeviceCount(int* count) {
  if (is_to_fail()) return hipErrorUnknown;
  *count = model().devices;
  return *count == 0 ? hipErrorNoDevice : hipSuccess;
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int /*device*/) {
  if (is_to_fail()) return hipErrorUnknown;
  std::string_view(model().product).copy(properties->name, sizeof properties->name);
  std::string_view(model().target).copy(properties->gcnArchName, sizeof properties->gcnArchName);
  properties->multiProcessorCount = model().processors;
  properties->totalGlobalMem = std::size_t{64} << 30;
  properties->integrated = properties->pageableMemoryAccess = is_apu() ? 1 : 0;
  return hipSuccess;
}
hipError_t hipGetDevice(int* device) {
  if (is_to_fail()) return hipErrorUnknown;
  *device = selected_device;
  return hipSuccess;
}
hipError_t hipSetDevice(int device) {
  if (is_to_fail()) return hipErrorUnknown;
  if (device >= model().devices) return hipErrorInvalidDevice;
  selected_device = device;
  return hipSuccess;
}

hipError_t hipMalloc(void** data, std::size_t bytes) {
  return allocate(data, bytes, selected_device, false);
}
hipError_t hipMallocManaged(void** data, std::size_t bytes, unsigned /*flags*/) {
  return allocate(data, bytes, selected_device, true);
}
hipError_t hipFree(void* data) {
  const auto lock = locked();
  if (const auto freed = state().allocations.extract(static_cast<std::byte*>(data)))
    munmap(data, freed.mapped().bytes + 1);
  return hipSuccess;
}
hipError_t hipHostMalloc(void** data, std::size_t bytes, unsigned /*flags*/) {
  if (is_to_fail()) return hipErrorOutOfMemory;
  *data = std::malloc(bytes);
  return may_set_up() ? hipSuccess : hipErrorStreamCaptureUnsupported;
}
hipError_t hipHostRegister(void* data, std::size_t /*bytes*/, unsigned /*flags*/) {
  state().registered = data;
  return hipSuccess;
}
hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
  if (is_to_fail()) return hipErrorUnknown;
  const auto lock = locked();
  if (pointer == state().registered) {
    attributes->type = hipMemoryTypeHost;
    attributes->devicePointer = &state();
    return hipSuccess;
  }
  const auto* byte = static_cast<const std::byte*>(pointer);
  auto found = state().allocations.upper_bound(byte);
  attributes->type = hipMemoryTypeUnregistered;
  if (found == state().allocations.begin()) return hipSuccess;
  const auto& [first, allocation] = *--found;
  if (byte > first + allocation.bytes) return hipSuccess;
  attributes->type = allocation.managed ? hipMemoryTypeManaged : hipMemoryTypeDevice;
  attributes->device = allocation.device;
  attributes->isManaged = allocation.managed ? 1 : 0;
  return hipSuccess;
}

hipError_t hipMemPoolCreate(hipMemPool_t* pool, const hipMemPoolProps* properties) {
  if (is_to_fail()) return hipErrorUnknown;
  const auto lock = locked();
  if (state().capturing) return hipErrorStreamCaptureUnsupported;
  *pool = &state().pools.emplace_back(properties->location.id);
  ++state().streams_and_pools;
  return hipSuccess;
}
hipError_t hipDeviceGetDefaultMemPool(hipMemPool_t* pool, int device) {
  const auto lock = locked();
  *pool = &state().pools.emplace_back(device);
  return hipSuccess;
}
hipError_t hipMemPoolDestroy(hipMemPool_t /*pool*/) {
  const auto lock = locked();
  --state().streams_and_pools;
  return hipSuccess;
}
hipError_t hipMemPoolSetAttribute(hipMemPool_t /*pool*/, hipMemPoolAttr /*name*/, void* /*value*/) {
  if (is_to_fail()) return hipErrorUnknown;
  return hipSuccess;
}
hipError_t hipMallocFromPoolAsync(void** data, std::size_t bytes, hipMemPool_t pool,
                                  hipStream_t stream) {
  if (is_to_fail()) return hipErrorOutOfMemory;
  const auto lock = locked();
  if (pool->device != stream_of(stream).device) return hipErrorInvalidDevice;
  if (bytes > state().pool_limit_bytes) return hipErrorOutOfMemory;
  return allocate(data, bytes, pool->device, false);
}
hipError_t hipFreeAsync(void* data, hipStream_t stream) {
  if (is_to_fail()) return hipErrorUnknown;
  const auto lock = locked();
  // The memory is freed when the last copy of this work is gone, so a graph keeps its own.
  stream_of(stream).work.emplace_back([owner = std::shared_ptr<void>(data, hipFree)] {});
  return hipSuccess;
}
hipError_t hipMemcpyAsync(void* to, const void* from, std::size_t bytes, hipMemcpyKind /*kind*/,
                          hipStream_t stream) {
  if (is_to_fail()) return hipErrorUnknown;
  const auto lock = locked();
  ++state().copies;
  if (has_faulted()) return hipErrorLaunchFailure;
  stream_of(stream).work.emplace_back([=] { std::memcpy(to, from, bytes); });
  return hipSuccess;
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned /*flags*/) {
  if (is_to_fail()) return hipErrorUnknown;
  const auto lock = locked();
  ++state().streams_and_pools;
  *stream = new ihipStream_t{selected_device, {}};
  return hipSuccess;
}
hipError_t hipStreamDestroy(hipStream_t stream) {
  const auto lock = locked();
  // What it was given still runs.
  for (const auto& step : std::exchange(stream->work, {})) step();
  --state().streams_and_pools;
  delete stream;
  return hipSuccess;
}
hipError_t hipStreamSynchronize(hipStream_t stream) {
  if (is_to_fail()) return hipErrorUnknown;
  const auto lock = locked();
  if (stream_of(stream).capturing || !may_set_up()) return hipErrorStreamCaptureUnsupported;
  if (has_faulted()) return hipErrorLaunchFailure;
  for (const auto& step : std::exchange(stream_of(stream).work, {})) step();
  return hipSuccess;
}
hipError_t hipEventCreate(hipEvent_t* event) {
  *event = new ihipEvent_t();
  return hipSuccess;
}
hipError_t hipEventDestroy(hipEvent_t event) {
  delete event;
  return hipSuccess;
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  const auto lock = locked();
  event->stream = stream;
  stream_of(stream).work.emplace_back([event] { event->time = std::chrono::steady_clock::now(); });
  return hipSuccess;
}
hipError_t hipEventSynchronize(hipEvent_t event) { return hipStreamSynchronize(event->stream); }
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
  *milliseconds = std::chrono::duration<float, std::milli>(stop->time - start->time).count();
  return hipSuccess;
}
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  if (is_to_fail()) return hipErrorUnknown;
  const auto lock = locked();
  if (!may_set_up()) return hipErrorStreamCaptureUnsupported;
  const auto& header = *static_cast<const Elf64_Ehdr*>(image);
  if (header.e_machine != EM_AMDGPU || (header.e_flags & 0xff) != model().elf_machine) {
    return hipErrorNoBinaryForGpu;
  }
  *module = &state().modules.emplace_back(
      selected_device, std::string_view(static_cast<const char*>(image), header.e_shoff));
  return hipSuccess;
}
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  if (is_to_fail()) return hipErrorUnknown;
  const auto lock = locked();
  if (module->image.find(name + std::string(".kd")) == std::string::npos) return hipErrorNotFound;
  const auto count = static_cast<int>(std::max(common::passes.size(), mfma::instances.size()));
  for (int index = 0; index < count; ++index) {
    if (name != hip::pass_symbol(index) && name != hip::multiply_symbol(index)) continue;
    *function =
        &state().kernels.emplace_back(module->device, name == hip::pass_symbol(index), index);
    return hipSuccess;
  }
  return hipErrorNotFound;
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned blocks, unsigned /*y*/,
                                 unsigned /*z*/, unsigned threads, unsigned /*y*/, unsigned /*z*/,
                                 unsigned /*shared_bytes*/, hipStream_t stream, void** arguments,
                                 void** /*extra*/) {
  if (is_to_fail()) return hipErrorUnknown;
  const auto lock = locked();
  const auto [device, is_pass, index] = *function;
  if (device != selected_device || device != stream_of(stream).device) return hipErrorInvalidDevice;
  // HIP takes no empty grid, and counts a grid's threads in 32 bits.
  if (blocks == 0 || threads > 1024 || std::uint64_t{blocks} * threads >> 32 != 0)
    return hipErrorInvalidConfiguration;
  ++state().launches;
  const auto enqueue = [&, on = device, kernel = index](auto launch_of, auto copied) {
    if (std::cmp_not_equal(launch_of(kernel, 1, copied).threads, threads))
      return hipErrorInvalidValue;
    stream_of(stream).work.emplace_back(
        [=] { run_on(on, launch_of(kernel, static_cast<int>(blocks), copied)); });
    return hipSuccess;
  };
  if (is_pass)
    return enqueue(emulator::pass_launch, *static_cast<common::PassArguments*>(*arguments));
  const std::string broken = setting("POLYGEMM_MOCK_HIP_BROKEN");
  if (!broken.empty() && mfma::mnemonic_of(index).find(broken) != std::string::npos) {
    const std::string mishap = setting("POLYGEMM_MOCK_HIP_MISHAP");
    if (mishap == "hang") pause();
    if (mishap == "crash") std::abort();
    return hipSuccess;
  }
  return enqueue(emulator::multiply_launch, *static_cast<warp::Arguments*>(*arguments));
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
