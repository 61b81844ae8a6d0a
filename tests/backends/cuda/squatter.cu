#include "tests/backends/cuda/squatter.hpp"

namespace polygemm::test {
namespace {

__global__ void squat(volatile int* arrived, const volatile int* leave) {
  arrived[blockIdx.x] = 1;
  __threadfence_system();
  while (*leave == 0) __nanosleep(10'000);
}

}  // namespace

cudaError_t start_squatters(int blocks, int* arrived, const int* leave, cudaStream_t stream) {
  int bytes = 0;
  cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
  cudaFuncSetAttribute(squat, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  squat<<<blocks, 1, bytes, stream>>>(arrived, leave);
  return cudaGetLastError();
}

}  // namespace polygemm::test
