#include <array>

#include "verify/cuda_check.hpp"
#include "verify/machine.hpp"

namespace polygemm::verify {
namespace {

class CudaMachine final : public Machine {
 public:
  explicit CudaMachine(int index) : index_(index) {
    require_success(cudaSetDevice(index));
    // A stream that does not wait for the default one shows up any work put in the wrong place.
    require_success(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    require_success(cudaEventCreate(&start_));
    require_success(cudaEventCreate(&stop_));
  }

  ~CudaMachine() override {
    cudaEventDestroy(stop_);
    cudaEventDestroy(start_);
    cudaStreamDestroy(stream_);
  }

  [[nodiscard]] Queue queue() const override { return Queue::cuda(stream_, index_); }

  [[nodiscard]] Memory allocate(std::size_t bytes) const override {
    void* memory = nullptr;
    require_success(cudaMalloc(&memory, bytes));
    return {static_cast<std::byte*>(memory), [](std::byte* data) { cudaFree(data); }};
  }

  void start_copy(void* to, const void* from, std::size_t bytes) const override {
    require_success(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_));
  }

  void wait() const override { require_success(cudaStreamSynchronize(stream_)); }

  [[nodiscard]] double time(const std::function<void()>& enqueue) const override {
    require_success(cudaEventRecord(start_, stream_));
    enqueue();
    require_success(cudaEventRecord(stop_, stream_));
    require_success(cudaEventSynchronize(stop_));
    float milliseconds = 0;
    require_success(cudaEventElapsedTime(&milliseconds, start_, stop_));
    return milliseconds * 1e-3;
  }

  [[nodiscard]] std::size_t cache_bytes() const override {
    int bytes = 0;
    require_success(cudaDeviceGetAttribute(&bytes, cudaDevAttrL2CacheSize, index_));
    return static_cast<std::size_t>(bytes);
  }

  [[nodiscard]] std::size_t free_bytes() const override {
    std::size_t left = 0;
    std::size_t total = 0;
    require_success(cudaMemGetInfo(&left, &total));
    return left;
  }

  [[nodiscard]] std::string runtime() const override {
    int version = 0;
    require_success(cudaRuntimeGetVersion(&version));
    return "CUDA " + std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
  }

  [[nodiscard]] std::string pci_address() const override {
    std::array<char, 32> address{};
    require_success(cudaDeviceGetPCIBusId(address.data(), address.size(), index_));
    return address.data();
  }

 private:
  int index_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t stop_ = nullptr;
};

}  // namespace

std::unique_ptr<Machine> open_cuda_machine(int index) {
  return std::make_unique<CudaMachine>(index);
}

}  // namespace polygemm::verify
