// The warps' part of the team call, for the test that reads its instructions.
#include <hip/hip_runtime.h>

#include "polygemm/detail/warp_instructions.hpp"
#include "polygemm/number.hpp"

template <class T>
__global__ void multiply(const T* a, double* d, int side) {
  const auto read = [=](int row, int col) { return a[row * side + col]; };
  polygemm::detail::try_on_matrix_cores<polygemm::element_of<T>>(
      {side, side, side}, read, read,
      [=](int row, int col, double sum) { d[row * side + col] = sum; });
}

template __global__ void multiply(const double*, double*, int);
template __global__ void multiply(const float*, double*, int);
template __global__ void multiply(const polygemm::Half*, double*, int);
template __global__ void multiply(const polygemm::BFloat16*, double*, int);
