// The CUDA module: devices, memory, and the dispatch of steps to kernels.
#include "core/backend.hpp"

#include <array>
#include <mutex>
#include <vector>

#include "backends/cuda/passes.hpp"
#include "backends/cuda/runtime.hpp"
#include "backends/cuda/wgmma/multiply.hpp"
#include "core/lifetime.hpp"
#include "core/text.hpp"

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
    devices.push_back({properties.name, core::text("sm_", properties.major, properties.minor),
                       properties.multiProcessorCount,
                       static_cast<std::int64_t>(properties.totalGlobalMem)});
  }
  return devices;
}

/// A pool of our own, so that keeping its memory between calls changes nothing for the caller's.
cudaMemPool_t create_pool(int device) {
  const OutsideCapture outside_capture;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device};
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "creating the workspace pool");
  std::uint64_t kept_bytes = std::uint64_t{2} << 30;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes),
        "creating the workspace pool");
  return pool;
}

class CudaBackend final : public core::GpuBackend {
 public:
  [[nodiscard]] std::span<const core::Device> devices() const override {
    static const auto& found = core::immortal(find_devices());
    return found;
  }

  [[nodiscard]] int selected_device() const override {
    int device = 0;
    check(cudaGetDevice(&device), "looking for devices");
    return device;
  }

  void select_device(int device) const override {
    // A new thread has a selected device but no context, and the driver's functions need one.
    CUcontext context = nullptr;
    driver().current_context(&context);
    if (context == nullptr || device != selected_device()) {
      check(cudaSetDevice(device), "selecting the device");
    }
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
    if (managed != 0 || memory_type == CU_MEMORYTYPE_HOST) return {Kind::shared};
    return {Kind::device, device};
  }

  [[nodiscard]] void* allocate(std::size_t bytes, const Queue& queue) const override {
    void* data = nullptr;
    check(cudaMallocFromPoolAsync(&data, bytes, pool_of(queue.device), stream_of(queue).handle),
          "allocating workspace");
    return data;
  }

  void release(void* data, const Queue& queue) const noexcept override {
    cudaFreeAsync(data, static_cast<cudaStream_t>(queue.stream));
  }

  void copy(void* to, const void* from, std::size_t bytes, const Queue& queue) const override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(queue).handle),
          "staging a matrix");
    wait(queue);
  }

  void wait(const Queue& queue) const override {
    check(cudaStreamSynchronize(stream_of(queue).handle), "running a staged product");
  }

  void run(const core::ScaleStep& step, const Queue& queue) const override {
    find_scales(step, stream_of(queue));
  }
  void run(const core::PackStep& step, const Queue& queue) const override {
    pack(step, stream_of(queue));
  }
  [[nodiscard]] core::Launch bind(const core::KernelRow& kernel, const core::MultiplyStep& step,
                                  const Queue& queue) const override {
    return wgmma::bind(kernel, step, stream_of(queue));
  }
  void run(const core::CombineStep& step, const Queue& queue) const override {
    combine(step, stream_of(queue));
  }

 private:
  [[nodiscard]] Stream stream_of(const Queue& queue) const {
    const core::Device& device = devices()[static_cast<std::size_t>(queue.device)];
    return {static_cast<cudaStream_t>(queue.stream), queue.device, device.processors,
            device.architecture == "sm_90"};
  }

  [[nodiscard]] cudaMemPool_t pool_of(int device) const {
    const std::scoped_lock lock(pools_mutex_);
    pools_.resize(devices().size());
    cudaMemPool_t& pool = pools_[static_cast<std::size_t>(device)];
    if (pool == nullptr) pool = create_pool(device);
    return pool;
  }

  mutable std::mutex pools_mutex_;
  mutable std::vector<cudaMemPool_t> pools_;
};

}  // namespace
}  // namespace polygemm::cuda

extern "C" __attribute__((visibility("default"))) const polygemm::core::GpuBackend*
polygemm_backend() {
  polygemm::cuda::driver();
  static const auto* const backend = new polygemm::cuda::CudaBackend();
  return backend;
}
