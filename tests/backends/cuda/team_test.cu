// The warps' part of the team call, in a plain CUDA kernel.
#include <cuda_runtime.h>

#include <cstdio>
#include <vector>

#include "polygemm/detail/warp_instructions.hpp"
#include "polygemm/number.hpp"

namespace {

namespace pg = polygemm;

constexpr pg::detail::ProductSize size{37, 19, 45};

__host__ __device__ int pattern(int row, int col) { return (row * row + 3 * col) % 7 - 3; }

template <class T>
__global__ void multiply(double* d) {
  pg::detail::try_on_matrix_cores<pg::element_of<T>>(
      {size.m, size.n, size.k}, [](int row, int k) { return T(pattern(row, k)); },
      [](int k, int col) { return T(pattern(k + 1, col)); },
      [=](int row, int col, double sum) { d[row * size.n + col] += sum; });
}

/// With whole warps and a broken one.
template <class T>
bool is_exact() {
  std::vector<double> d(size.m * size.n);
  const std::size_t bytes = d.size() * sizeof(double);
  double* on_device = nullptr;
  cudaMalloc(&on_device, bytes);
  cudaMemset(on_device, 0, bytes);
  multiply<T><<<1, dim3(8, 9)>>>(on_device);
  cudaMemcpy(d.data(), on_device, bytes, cudaMemcpyDeviceToHost);
  cudaFree(on_device);
  int wrong = 0;
  for (int index = 0; index < size.m * size.n; ++index) {
    int sum = 0;
    for (int k = 0; k < size.k; ++k)
      sum += pattern(index / size.n, k) * pattern(k + 1, index % size.n);
    wrong += d[index] != sum ? 1 : 0;
  }
  std::printf("%s: %d wrong; %s\n", name(pg::element_of<T>), wrong,
              cudaGetErrorString(cudaGetLastError()));
  return wrong == 0;
}

}  // namespace

int main() {
  constexpr int skipped = 77;
  int major = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  if (major < 8) {
    std::puts("needs an NVIDIA GPU from sm_80 on");
    return skipped;
  }
  return is_exact<double>() && is_exact<pg::Half>() && is_exact<pg::BFloat16>() ? 0 : 1;
}
