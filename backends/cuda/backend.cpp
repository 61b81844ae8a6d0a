// The CUDA module: devices, memory, and the dispatch of steps to kernels.
#include "core/backend.hpp"

#include <array>
#include <memory>
#include <vector>

#include "backends/common/device_pools.hpp"
#include "backends/cuda/built.hpp"
#include "backends/cuda/generations.hpp"
#include "backends/cuda/passes.hpp"
#include "backends/cuda/runtime.hpp"
#include "core/lifetime.hpp"

namespace polygemm::cuda {
namespace {

std::vector<core::Device> find_devices() {
  const OutsideCapture outside_capture;
  int count = 0;
  check(cudaGetDeviceCount(&count), "looking for devices");
  std::vector<core::Device> devices;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "reading a device's properties");
    devices.push_back(
        {properties.name, mma::architecture_for(10 * properties.major + properties.minor),
         properties.multiProcessorCount, static_cast<std::int64_t>(properties.totalGlobalMem)});
  }
  return devices;
}

cudaMemPool_t create_pool(int device) {
  const OutsideCapture outside_capture;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device};
  std::uint64_t kept_bytes =
      common::pool_kept_bytes(find_devices().at(static_cast<std::size_t>(device)).memory_bytes);
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "creating the workspace pool");
  const cudaError_t status =
      cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
  if (status != cudaSuccess) cudaMemPoolDestroy(pool);
  check(status, "creating the workspace pool");
  return pool;
}

bool has_context() {
  CUcontext context = nullptr;
  driver().current_context(&context);
  return context != nullptr;
}

std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> private_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return {stream, cudaStreamDestroy};
}

class CudaBackend final : public common::WithPasses<core::GpuBackend> {
 public:
  [[nodiscard]] std::span<const core::Device> devices() const override {
    static const auto& found = core::immortal(find_devices());
    return found;
  }

  [[nodiscard]] int selected_device() const override {
    int device = 0;
    check(cudaGetDevice(&device), "looking for devices");
    // Our runtime may remember a device that the thread has left.
    return device == 0 || has_context() ? device : 0;
  }

  void select_device(int device) const override {
    // A new thread has a selected device but no context, and the driver's functions need one.
    if (!has_context() || device != selected_device())
      check(cudaSetDevice(device), "selecting the device");
  }

  void return_to_device(int device) const override {
    // Otherwise every rank on a node would hold a context on its first GPU.
    unsigned flags = 0;
    int is_started = 0;
    check(driver().device_state(device, &flags, &is_started), "selecting the device");
    if (is_started != 0 || device != 0) return select_device(device);
    check(driver().set_context(nullptr), "selecting the device");
  }

  [[nodiscard]] core::Location locate(const void* pointer) const override {
    using Kind = core::Location::Kind;
    unsigned memory_type = 0;
    unsigned managed = 0;
    int device = 0;
    std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                     CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    std::array<void*, 3> values{&memory_type, &managed, &device};
    const CUresult status = driver().pointer_attributes(names.size(), names.data(), values.data(),
                                                        reinterpret_cast<CUdeviceptr>(pointer));
    if (status != CUDA_SUCCESS || memory_type == 0) return {Kind::host};
    if (managed != 0) return {Kind::shared};
    if (memory_type == CU_MEMORYTYPE_HOST) return {Kind::pinned};
    return {Kind::device, device};
  }

  [[nodiscard]] bool may_replay(const Queue& queue) const override {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(stream_of(queue).handle, &status), "looking at the stream");
    return status != cudaStreamCaptureStatusNone;
  }

  [[nodiscard]] void* allocate(std::size_t bytes, const Queue& queue) const override {
    const OutsideCapture outside_capture;
    void* data = nullptr;
    check(cudaMallocFromPoolAsync(&data, bytes, common::pool_of<create_pool>(queue.device),
                                  stream_of(queue).handle),
          "allocating workspace");
    return data;
  }

  void release(void* data, const Queue& queue) const noexcept override {
    const OutsideCapture outside_capture;
    auto* const stream = static_cast<cudaStream_t>(queue.stream);
    if (cudaFreeAsync(data, stream) == cudaSuccess) return;
    cudaStreamSynchronize(stream);
    cudaFree(data);
  }

  void copy(void* to, const void* from, std::size_t bytes, const Queue& queue) const override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(queue).handle),
          "staging a matrix");
    wait(queue);
  }

  void wait(const Queue& queue) const override {
    const OutsideCapture outside_capture;
    const cudaError_t status = cudaStreamSynchronize(stream_of(queue).handle);
    // The caller will free what the stream may still be using.
    if (status != cudaSuccess) cudaStreamSynchronize(stream_of(queue).handle);
    check(status, "waiting for a stream");
  }

  [[nodiscard]] std::pair<void*, void*> open_lane(std::size_t bytes) const override {
    const OutsideCapture outside_capture;
    auto stream = private_stream();
    void* buffer = nullptr;
    check(cudaHostAlloc(&buffer, bytes, cudaHostAllocDefault), "pinning memory");
    return {stream.release(), buffer};
  }

  void with_private_stream(const std::function<void(void*)>& work) const override {
    const OutsideCapture outside_capture;
    work(private_stream().get());
  }

  [[nodiscard]] core::Launch bind(const core::KernelRow& kernel, const core::MultiplyStep& step,
                                  const Queue& queue) const override {
    if (kernel.is_shallow) return common::bind_shallow(kernel, pass_launcher(queue));
    for (const Binder& binder : Built<Binder>::all()) {
      if (kernel.name.starts_with(binder.prefix))
        return binder.bind(kernel, step, stream_of(queue));
    }
    fail_as_not_built();
  }

 private:
  [[nodiscard]] common::PassLauncher pass_launcher(const Queue& queue) const override {
    return pass_launcher_on(stream_of(queue));
  }

  [[nodiscard]] Stream stream_of(const Queue& queue) const {
    const core::Device& device = devices()[static_cast<std::size_t>(queue.device)];
    return {static_cast<cudaStream_t>(queue.stream), queue.device, device.processors,
            device.architecture == "sm_90"};
  }
};

}  // namespace
}  // namespace polygemm::cuda

extern "C" __attribute__((visibility("default"))) const polygemm::core::Backend*
polygemm_backend() {
  polygemm::cuda::driver();
  static const auto* const backend = new polygemm::cuda::CudaBackend();
  return backend;
}
