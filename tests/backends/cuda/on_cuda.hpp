#pragma once

#include "tests/support/on_gpu.hpp"
#include "verify/cuda_check.hpp"

namespace polygemm::test {

class OnCuda : public OnGpu {
 protected:
  void SetUp() override {
    int major = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    if (major < 8) GTEST_SKIP() << "needs an NVIDIA GPU from sm_80 on";
    use(verify::open_cuda_machine(0));
  }
};

}  // namespace polygemm::test
