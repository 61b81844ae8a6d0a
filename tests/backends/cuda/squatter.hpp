#pragma once

#include <cuda_runtime_api.h>

namespace polygemm::test {

/// Starts `blocks` that each take a processor's shared memory, set their word of `arrived`, and
/// stay until `leave` is set. Both are in pinned memory.
cudaError_t start_squatters(int blocks, int* arrived, const int* leave, cudaStream_t stream);

}  // namespace polygemm::test
