// The parts of CUDA's runtime and driver that the backend uses, with failures as exceptions.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>

namespace polygemm::core {
struct KernelDescriptor;
}

namespace polygemm::cuda {

void check(cudaError_t status, const char* doing);
void check(CUresult status, const char* doing);
/// Throws the error for a kernel of an architecture that the build left out.
[[noreturn]] void fail_as_not_built();
/// Returns the kernel's `function`, or throws if that is null or has no code for this GPU.
const void* built_function(const core::KernelDescriptor& kernel, const void* function);

/// The driver's functions are found at run time, so that without a driver the module still loads
/// and can say what is missing.
struct Driver {
  decltype(&cuTensorMapEncodeTiled) encode_tensor_map;
  decltype(&cuTensorMapReplaceAddress) move_tensor_map;
  decltype(&cuPointerGetAttributes) pointer_attributes;
  decltype(&cuCtxGetCurrent) current_context;
  decltype(&cuCtxSetCurrent) set_context;
  decltype(&cuCtxGetId) context_serial;
  decltype(&cuCtxGetDevice) context_device;
  decltype(&cuStreamGetCtx) stream_context;
};
const Driver& driver();

/// Zero for a context that has been destroyed, as a device's primary one is by a reset.
std::uint64_t serial_of(CUcontext context);

/// Lets this thread set up, allocate and wait without invalidating a graph that any thread is
/// capturing.
class OutsideCapture {
 public:
  OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

struct Stream {
  cudaStream_t handle;
  int device;
  int processors;
  /// Its kernels use programmatic dependent launch; see `wait_for_earlier_kernels`.
  bool overlaps_launches;
};

struct Geometry {
  std::int64_t blocks;
  int threads;
  int shared_bytes = 0;
  int cluster_blocks = 0;       ///< Zero for a kernel that knows nothing of clusters.
  bool is_cooperative = false;  ///< All its blocks run at once.
};

/// A launch that overlaps its predecessor takes whichever slots come free first, and so crowds some
/// processors while others idle. Asking for this much shared memory limits each processor to its
/// fair share of blocks.
int spreading_bytes(int blocks, const Stream& stream);

/// Lets `kernel` launch with more shared memory than the default limit.
void allow_shared_memory(const void* kernel, int bytes);

/// The clusters of that geometry that the current device holds at once.
int resident_clusters(const void* kernel, const Geometry& geometry);

/// The kernel takes one argument, and calls `wait_for_earlier_kernels` before it touches memory.
void launch(const void* kernel, const Geometry& geometry, const Stream& stream,
            const void* argument);

}  // namespace polygemm::cuda
