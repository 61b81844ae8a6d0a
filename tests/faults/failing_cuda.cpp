// The linker sends the module's calls of each function here. CMakeLists.txt finds their names.
#include "tests/faults/failing_cuda.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>
#include <string_view>

namespace {

std::atomic<int> calls_to_failure = 0;
std::atomic<bool> has_failed = false;
std::atomic<int> held = 0;

bool is_to_fail() {
  if (calls_to_failure <= 0 || calls_to_failure.fetch_sub(1) != 1) return false;
  has_failed = true;
  return true;
}

/// A function of the driver, which the module finds by name.
template <class Function>
struct Driver;
template <class... Arguments>
struct Driver<CUresult(Arguments...)> {
  static inline CUresult (*real)(Arguments...);

  static CUresult call(Arguments... arguments) {
    return is_to_fail() ? CUDA_ERROR_UNKNOWN : real(arguments...);
  }
  static void* in_place_of(void* found) {
    real = reinterpret_cast<decltype(real)>(found);
    return reinterpret_cast<void*>(call);
  }
};

}  // namespace

namespace polygemm::test::failing_cuda {

bool fail_call(int number) {
  calls_to_failure = number;
  return has_failed.exchange(false);
}
int resources() { return held; }

}  // namespace polygemm::test::failing_cuda

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-reserved-identifier,
// readability-identifier-naming) A `failure` of cudaSuccess is for what cannot be mended if it
// fails, and is only counted.
#define POLYGEMM_WRAP(name, failure, gain, parameters, arguments) \
  extern "C" decltype(name) __real_##name;                        \
  extern "C" cudaError_t __wrap_##name parameters {               \
    if (failure != cudaSuccess && is_to_fail()) return failure;   \
    const cudaError_t status = __real_##name arguments;           \
    if (status == cudaSuccess) held += gain;                      \
    return status;                                                \
  }

// clang-format off
POLYGEMM_WRAP(cudaGetDeviceCount, cudaErrorUnknown, 0, (int* count), (count))
POLYGEMM_WRAP(cudaGetDevice, cudaErrorUnknown, 0, (int* device), (device))
POLYGEMM_WRAP(cudaSetDevice, cudaErrorUnknown, 0, (int device), (device))
POLYGEMM_WRAP(cudaMemPoolCreate, cudaErrorUnknown, 1,
              (cudaMemPool_t* pool, const cudaMemPoolProps* properties), (pool, properties))
POLYGEMM_WRAP(cudaMemPoolSetAttribute, cudaErrorUnknown, 0,
              (cudaMemPool_t pool, cudaMemPoolAttr name, void* value), (pool, name, value))
POLYGEMM_WRAP(cudaMemPoolDestroy, cudaSuccess, -1, (cudaMemPool_t pool), (pool))
POLYGEMM_WRAP(cudaMallocFromPoolAsync, cudaErrorMemoryAllocation, 1,
              (void** data, std::size_t bytes, cudaMemPool_t pool, cudaStream_t stream),
              (data, bytes, pool, stream))
POLYGEMM_WRAP(cudaHostAlloc, cudaErrorMemoryAllocation, 1,
              (void** data, std::size_t bytes, unsigned flags), (data, bytes, flags))
POLYGEMM_WRAP(cudaFreeAsync, cudaErrorUnknown, -1, (void* data, cudaStream_t stream), (data, stream))
POLYGEMM_WRAP(cudaFreeHost, cudaSuccess, -1, (void* data), (data))
POLYGEMM_WRAP(cudaFree, cudaSuccess, -1, (void* data), (data))
POLYGEMM_WRAP(cudaMemcpyAsync, cudaErrorUnknown, 0,
              (void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream),
              (to, from, bytes, kind, stream))
POLYGEMM_WRAP(cudaStreamCreateWithFlags, cudaErrorUnknown, 1,
              (cudaStream_t* stream, unsigned flags), (stream, flags))
POLYGEMM_WRAP(cudaStreamDestroy, cudaSuccess, -1, (cudaStream_t stream), (stream))
POLYGEMM_WRAP(cudaStreamSynchronize, cudaErrorUnknown, 0, (cudaStream_t stream), (stream))
POLYGEMM_WRAP(cudaStreamIsCapturing, cudaErrorUnknown, 0,
              (cudaStream_t stream, cudaStreamCaptureStatus* state), (stream, state))
POLYGEMM_WRAP(cudaFuncSetAttribute, cudaErrorUnknown, 0,
              (const void* kernel, cudaFuncAttribute name, int value), (kernel, name, value))
POLYGEMM_WRAP(cudaLaunchKernelExC, cudaErrorLaunchOutOfResources, 0,
              (const cudaLaunchConfig_t* config, const void* kernel, void** arguments),
              (config, kernel, arguments))
// clang-format on

extern "C" void* __real_dlsym(void* library, const char* name);
extern "C" void* __wrap_dlsym(void* library, const char* name) {
  void* const found = __real_dlsym(library, name);
  if (name == std::string_view("cuTensorMapEncodeTiled"))
    return Driver<decltype(cuTensorMapEncodeTiled)>::in_place_of(found);
  if (name == std::string_view("cuTensorMapReplaceAddress"))
    return Driver<decltype(cuTensorMapReplaceAddress)>::in_place_of(found);
  return found;
}
// NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier,
// readability-identifier-naming)
