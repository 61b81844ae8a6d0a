// The HIP module: devices, memory, and the dispatch of steps to kernels.
#include "core/steps/backend.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "backends/common/device_pools.hpp"
#include "backends/common/passes/launches.hpp"
#include "backends/common/routines/launches.hpp"
#include "backends/common/strided/launch.hpp"
#include "backends/hip/code_objects.hpp"
#include "backends/hip/skinny/table.hpp"
#include "backends/hip/symbols.hpp"
#include "backends/hip/vendor.hpp"
#include "backends/hip/wave/table.hpp"
#include "core/steps/kernel_descriptor.hpp"

namespace polygemm::hip {
namespace {

struct Machine {
  std::vector<core::Device> devices;  ///< Each die of an MI250X is one.
  bool memory_is_unified = true;      ///< Every GPU shares the CPU's memory, as on MI300A.
  /// Every GPU can also fault in pageable memory, which takes HSA_XNACK=1.
  bool reaches_pageable = true;
  /// Why the runtime is too old. It is then only asked where pointers lie, so that a call on the
  /// host never mistakes a GPU's memory for its own.
  std::string refusal{};
};

Machine inspect_machine() {
  if (std::string refusal = version_refusal(); !refusal.empty())
    return {{}, false, false, std::move(refusal)};
  const OutsideCapture outside_capture;
  int count = 0;
  const hipError_t status = POLYGEMM_HIP(hipGetDeviceCount)(&count);
  if (status == hipErrorNoDevice || (status == hipSuccess && count == 0)) {
    throw Error(ErrorCode::device, "the hip backend found no AMD GPU");
  }
  check(status, "looking for devices");
  Machine machine;
  for (int index = 0; index < count; ++index) {
    hipDeviceProp_t properties{};
    check(POLYGEMM_HIP(hipGetDeviceProperties)(&properties, index),
          "reading a device's properties");
    // Features follow the name, as in gfx942:sramecc+:xnack-. The kernels run with any.
    const std::string target = properties.gcnArchName;
    machine.devices.push_back({properties.name, target.substr(0, target.find(':')),
                               properties.multiProcessorCount,
                               static_cast<std::int64_t>(properties.totalGlobalMem)});
    const bool is_apu = properties.integrated != 0 ||
                        machine.devices.back().name.find("MI300A") != std::string::npos;
    machine.memory_is_unified &= is_apu;
    machine.reaches_pageable &= is_apu && properties.pageableMemoryAccess != 0;
  }
  return machine;
}

/// Returns null while a graph is being captured, since later runtimes then create no pool in any
/// capture mode.
hipMemPool_t create_pool(int device) {
  const OutsideCapture outside_capture;
  hipMemPoolProps properties{};
  properties.allocType = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, device};
  std::uint64_t kept_bytes = common::pool_kept_bytes(
      inspect_machine().devices.at(static_cast<std::size_t>(device)).memory_bytes);
  hipMemPool_t pool = nullptr;
  const hipError_t creation = POLYGEMM_HIP(hipMemPoolCreate)(&pool, &properties);
  if (creation == hipErrorStreamCaptureUnsupported) {
    static_cast<void>(POLYGEMM_HIP(hipGetLastError)());
    return nullptr;
  }
  check(creation, "creating the workspace pool");
  const hipError_t status =
      POLYGEMM_HIP(hipMemPoolSetAttribute)(pool, hipMemPoolAttrReleaseThreshold, &kept_bytes);
  if (status != hipSuccess) static_cast<void>(POLYGEMM_HIP(hipMemPoolDestroy)(pool));
  check(status, "creating the workspace pool");
  return pool;
}

hipStream_t stream_of(const Queue& queue) { return static_cast<hipStream_t>(queue.stream); }

std::unique_ptr<ihipStream_t, decltype(&hipStreamDestroy)> private_stream() {
  const auto destroy = POLYGEMM_HIP(hipStreamDestroy);
  hipStream_t stream = nullptr;
  check(POLYGEMM_HIP(hipStreamCreateWithFlags)(&stream, hipStreamNonBlocking), "creating a stream");
  return {stream, destroy};
}

std::unique_ptr<void, decltype(&hipHostFree)> pinned_memory(std::size_t bytes) {
  using Allocate = hipError_t(void**, std::size_t, unsigned);
  const auto unpin = POLYGEMM_HIP(hipHostFree);
  void* data = nullptr;
  check(POLYGEMM_HIP_AS(Allocate, hipHostMalloc)(&data, bytes, hipHostMallocDefault),
        "pinning memory");
  return {data, unpin};
}

void launch(hipFunction_t kernel, int blocks, int threads, const Queue& queue,
            const void* argument) {
  std::array arguments{const_cast<void*>(argument)};
  check(POLYGEMM_HIP(hipModuleLaunchKernel)(kernel, blocks, 1, 1, threads, 1, 1, 0,
                                            stream_of(queue), arguments.data(), nullptr),
        "launching a kernel");
}

/// A GPU without kernels gets no launch, so its answer does not matter.
int lanes_of(std::string_view architecture) {
  const auto* const known =
      std::ranges::find(wave::architectures, architecture, &wave::Architecture::name);
  return (known == wave::architectures.end() ? wave::gfx942 : *known).lanes;
}

class HipBackend final : public common::WithPasses<core::GpuBackend> {
 public:
  [[nodiscard]] std::span<const core::Device> devices() const override {
    require_usable();
    return machine_.devices;
  }

  /// HIP has one context for each device.
  [[nodiscard]] core::Context current_context() const override {
    require_usable();
    core::Context context;
    check(POLYGEMM_HIP(hipGetDevice)(&context.device), "looking for devices");
    return context;
  }

  [[nodiscard]] core::Context enter(const Queue& queue,
                                    const core::Context& current) const override {
    if (queue.device == Queue::current_device || queue.device == current.device) return current;
    make_current({queue.device});
    return {queue.device};
  }

  void make_current(const core::Context& context) const override {
    check(POLYGEMM_HIP(hipSetDevice)(context.device), "selecting the device");
  }

  [[nodiscard]] core::Location locate(const void* pointer) const override {
    using Kind = core::Location::Kind;
    hipPointerAttribute_t attributes{};
    // Early runtimes call ordinary host memory an error, which must not linger for the caller.
    const hipError_t status = POLYGEMM_HIP(hipPointerGetAttributes)(&attributes, pointer);
    if (status == hipErrorInvalidValue) {
      static_cast<void>(POLYGEMM_HIP(hipGetLastError)());
      attributes.type = hipMemoryTypeUnregistered;
    } else {
      check(status, "asking where a matrix lies");
      // HIP 5 numbers the host's memory 0, and a device's 1.
      if (!machine_.refusal.empty())
        attributes.type =
            static_cast<int>(attributes.type) == 1 ? hipMemoryTypeDevice : hipMemoryTypeHost;
    }
    // Memory that was pinned after it was allocated may have another address on the device.
    const bool is_elsewhere = attributes.type == hipMemoryTypeHost && attributes.isManaged == 0 &&
                              attributes.devicePointer != pointer;
    if (attributes.type == hipMemoryTypeUnregistered || is_elsewhere) {
      return {machine_.reaches_pageable ? Kind::shared : Kind::host};
    }
    if (attributes.isManaged != 0) return {Kind::shared};
    if (attributes.type != hipMemoryTypeDevice) {
      const bool is_far = attributes.type == hipMemoryTypeHost && !machine_.memory_is_unified;
      return {is_far ? Kind::pinned : Kind::shared};
    }
    return {machine_.memory_is_unified ? Kind::unified : Kind::device, attributes.device};
  }

  [[nodiscard]] bool may_replay(const Queue& queue) const override {
    hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
    check(POLYGEMM_HIP(hipStreamIsCapturing)(stream_of(queue), &status), "looking at the stream");
    return status != hipStreamCaptureStatusNone;
  }

  [[nodiscard]] void* allocate(std::size_t bytes, const Queue& queue) const override {
    using Allocate = hipError_t(void**, std::size_t, hipMemPool_t, hipStream_t);
    // This throws for the default stream while a blocking one captures. HIP would lend the memory,
    // and crash when it came back.
    static_cast<void>(may_replay(queue));
    hipMemPool_t pool = common::pool_of<create_pool>(queue.device);
    if (pool == nullptr)
      check(POLYGEMM_HIP(hipDeviceGetDefaultMemPool)(&pool, queue.device), "finding a pool");
    void* data = nullptr;
    check(POLYGEMM_HIP_AS(Allocate, hipMallocFromPoolAsync)(&data, bytes, pool, stream_of(queue)),
          "allocating workspace");
    return data;
  }

  void release(void* data, const Queue& queue) const noexcept override {
    if (free_in_order_(data, stream_of(queue)) == hipSuccess) return;
    // HIP refuses that while a blocking stream of the device captures.
    const OutsideCapture outside_capture;
    static_cast<void>(wait_(stream_of(queue)));
    static_cast<void>(free_(data));
    static_cast<void>(forget_error_());
  }

  void copy(void* to, const void* from, std::size_t bytes, const Queue& queue) const override {
    check(POLYGEMM_HIP(hipMemcpyAsync)(to, from, bytes, hipMemcpyDefault, stream_of(queue)),
          "staging a matrix");
    wait(queue);
  }

  void wait(const Queue& queue) const override {
    const OutsideCapture outside_capture;
    const hipError_t status = wait_(stream_of(queue));
    // Wait again after a failure, because the caller will free memory that the stream may still
    // use.
    if (status != hipSuccess) static_cast<void>(wait_(stream_of(queue)));
    check(status, "waiting for a stream");
  }

  [[nodiscard]] std::pair<void*, void*> open_copy_channel(std::size_t bytes) const override {
    const OutsideCapture outside_capture;
    auto stream = private_stream();
    auto buffer = pinned_memory(bytes);
    return {stream.release(), buffer.release()};
  }

  [[nodiscard]] core::SideStream open_side_stream() const override {
    const OutsideCapture outside_capture;
    int least = 0;
    int greatest = 0;
    check(POLYGEMM_HIP(hipDeviceGetStreamPriorityRange)(&least, &greatest), "creating a stream");
    hipStream_t stream = nullptr;
    check(POLYGEMM_HIP(hipStreamCreateWithPriority)(&stream, hipStreamNonBlocking, greatest),
          "creating a stream");
    hipEvent_t event = nullptr;
    const hipError_t status = POLYGEMM_HIP(hipEventCreateWithFlags)(&event, hipEventDisableTiming);
    if (status != hipSuccess) static_cast<void>(POLYGEMM_HIP(hipStreamDestroy)(stream));
    check(status, "creating an event");
    return {stream, event};
  }

  void order(const Queue& earlier, const Queue& later, void* event) const override {
    auto* const own = static_cast<hipEvent_t>(event);
    check(POLYGEMM_HIP(hipEventRecord)(own, stream_of(earlier)), "ordering two streams");
    check(POLYGEMM_HIP(hipStreamWaitEvent)(stream_of(later), own, 0), "ordering two streams");
  }

  void run_routine_step(const core::RoutineStep& step, const Queue& queue) const override {
    const core::Device& device = machine_.devices.at(queue.device);
    const auto launch_entry = [&](int index, routines::Grid grid,
                                  const routines::Arguments& arguments) {
      hipFunction_t function = find_kernel(queue.device, device.architecture, CodeObject::routines,
                                           routine_symbol(index));
      if (!grid.is_cooperative)
        return launch(function, grid.blocks, routines::block_threads, queue, &arguments);
      std::array<void*, 1> list{const_cast<routines::Arguments*>(&arguments)};
      check(POLYGEMM_HIP(hipModuleLaunchCooperativeKernel)(function, grid.blocks, 1, 1,
                                                           routines::block_threads, 1, 1, 0,
                                                           stream_of(queue), list.data()),
            "launching a kernel");
    };
    routines::launch_step(step, {device.processors, launch_entry});
  }

  void with_pinned_memory(std::size_t bytes,
                          const std::function<void(void*)>& work) const override {
    const OutsideCapture outside_capture;
    work(pinned_memory(bytes).get());
  }

  void with_private_stream(const std::function<void(void*)>& work) const override {
    const OutsideCapture outside_capture;
    work(private_stream().get());
  }

  [[nodiscard]] std::string vendor_absence() const override { return hip::vendor_absence(); }

  [[nodiscard]] bool call_vendor(const core::BlasCall& call, const Queue& queue) const override {
    return hip::call_vendor(call, queue);
  }

  [[nodiscard]] core::Launch bind(const core::KernelDescriptor& kernel,
                                  const core::MultiplyStep& step,
                                  const Queue& queue) const override {
    if (kernel.is(core::KernelKind::shallow))
      return common::bind_shallow(kernel, pass_launcher(queue));
    if (kernel.is(core::KernelKind::strided)) return bind_strided(kernel, step, queue);
    if (kernel.is(core::KernelKind::weight_only)) {
      return bind_tiles(kernel, skinny::amd::instances.at(kernel.variant).block, CodeObject::skinny,
                        skinny_symbol(kernel.variant), queue);
    }
    const int index = warp::instance_for(wave::instances, kernel.variant, step);
    return bind_tiles(kernel, wave::instances.at(index).shape, CodeObject::wave,
                      multiply_symbol(index), queue);
  }

 private:
  [[nodiscard]] core::Launch bind_tiles(const core::KernelDescriptor& kernel,
                                        const warp::BlockShape& shape, CodeObject object,
                                        const std::string& symbol, const Queue& queue) const {
    const wave::Architecture& architecture = wave::architecture_named(kernel.architecture);
    const int threads = shape.warps() * architecture.lanes;
    const core::Device& device = machine_.devices.at(queue.device);
    const core::Chiplets chiplets = wave::chiplets_of(architecture, shape, device.processors);
    hipFunction_t function = find_kernel(queue.device, device.architecture, object, symbol);
    return [=, &kernel](const core::MultiplyStep& now) {
      warp::for_each_launch(kernel, now, chiplets,
                            [&](int blocks, const warp::Arguments& arguments) {
                              launch(function, blocks, threads, queue, &arguments);
                            });
    };
  }

  [[nodiscard]] core::Launch bind_strided(const core::KernelDescriptor& kernel,
                                          const core::MultiplyStep& step,
                                          const Queue& queue) const {
    hipFunction_t function =
        find_kernel(queue.device, machine_.devices.at(queue.device).architecture,
                    CodeObject::strided, strided_symbol(kernel.variant));
    const strided::Launch prepared(kernel.strided, kernel.arithmetic.accumulator, step);
    return [=, threads = kernel.strided.threads](const core::MultiplyStep& now) {
      const strided::Arguments arguments = prepared.arguments_for(now);
      launch(function, prepared.blocks(), threads, queue, &arguments);
    };
  }

  void require_usable() const {
    if (!machine_.refusal.empty()) throw Error(ErrorCode::device, machine_.refusal);
  }

  [[nodiscard]] common::PassLauncher pass_launcher(const Queue& queue) const override {
    const std::string_view architecture = machine_.devices.at(queue.device).architecture;
    return {
        lanes_of(architecture), [=](int index, int blocks, const common::PassArguments& arguments) {
          launch(find_kernel(queue.device, architecture, CodeObject::passes, pass_symbol(index)),
                 blocks, common::pass_threads, queue, &arguments);
        }};
  }

  Machine machine_ = inspect_machine();
  // These are looked up in advance, because `release` must not throw.
  decltype(&hipFreeAsync) free_in_order_ = POLYGEMM_HIP(hipFreeAsync);
  decltype(&hipStreamSynchronize) wait_ = POLYGEMM_HIP(hipStreamSynchronize);
  decltype(&hipFree) free_ = POLYGEMM_HIP(hipFree);
  decltype(&hipGetLastError) forget_error_ = POLYGEMM_HIP(hipGetLastError);
};

}  // namespace
}  // namespace polygemm::hip

extern "C" __attribute__((visibility("default"))) const polygemm::core::Backend*
polygemm_backend() {
  static const auto* const backend = new polygemm::hip::HipBackend();
  return backend;
}
