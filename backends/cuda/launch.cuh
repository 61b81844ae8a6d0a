// The device's half of `cuda::launch`.
#pragma once

namespace polygemm::cuda {

/// Kernels may start while their predecessor on the stream is finishing, which hides the launch.
/// This waits until the predecessor's writes are visible, and then lets the successor start.
__device__ __forceinline__ void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "griddepcontrol.wait;\n"
      "griddepcontrol.launch_dependents;" ::
          : "memory");
#endif
}

}  // namespace polygemm::cuda
