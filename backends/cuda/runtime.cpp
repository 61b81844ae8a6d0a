#include "backends/cuda/runtime.hpp"

#include <dlfcn.h>

#include <array>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "core/base/lifetime.hpp"
#include "core/base/text.hpp"
#include "core/base/tiling.hpp"
#include "core/steps/kernel_descriptor.hpp"

namespace polygemm::cuda {
namespace {

template <class Function>
void find_function(void* library, const char* symbol, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  if (function != nullptr) return;
  throw Error(ErrorCode::device,
              core::text("the NVIDIA driver lacks ", symbol, "; install one for CUDA 12 or later"));
}

}  // namespace

void fail_as_not_built() {
  throw Error(ErrorCode::device,
              "this build has kernels only for the architectures " POLYGEMM_CUDA_BUILT
              "; add this GPU's to POLYGEMM_CUDA_ARCHITECTURES, or set that to all");
}

const void* built_function(const core::KernelDescriptor& kernel, const void* function) {
  if (!kernel.is_only_by_name) {
    if (function == nullptr) fail_as_not_built();
    return function;
  }
  // The function may be there for its own generation alone.
  cudaFuncAttributes attributes{};
  if (function != nullptr && cudaFuncGetAttributes(&attributes, function) == cudaSuccess)
    return function;
  cudaGetLastError();
  core::throw_unsupported(kernel.name,
                          " is an older generation's kernel, which is built for Hopper only with "
                          "POLYGEMM_CUDA_SIBLINGS");
}

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction)
    fail_as_not_built();
  throw Error(status == cudaErrorMemoryAllocation ? ErrorCode::memory : ErrorCode::device,
              core::text("CUDA failed while ", doing, ": ", cudaGetErrorString(status)));
}

void check(CUresult status, const char* doing) {
  if (status == CUDA_SUCCESS) return;
  throw Error(ErrorCode::device, core::text("the NVIDIA driver failed while ", doing, ": error ",
                                            static_cast<int>(status)));
}

const Driver& driver() {
  static const Driver functions = [] {
    void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      throw Error(ErrorCode::device, "the cuda backend found no NVIDIA driver (libcuda.so.1)");
    }
    Driver found{};
    find_function(library, "cuTensorMapEncodeTiled", found.encode_tensor_map);
    find_function(library, "cuTensorMapReplaceAddress", found.move_tensor_map);
    find_function(library, "cuPointerGetAttributes", found.pointer_attributes);
    find_function(library, "cuCtxGetCurrent", found.current_context);
    find_function(library, "cuCtxSetCurrent", found.set_context);
    find_function(library, "cuCtxGetId", found.context_serial);
    find_function(library, "cuCtxGetDevice", found.context_device);
    find_function(library, "cuStreamGetCtx", found.stream_context);
    return found;
  }();
  return functions;
}

std::uint64_t serial_of(CUcontext context) {
  unsigned long long id = 0;
  return driver().context_serial(context, &id) == CUDA_SUCCESS ? id + 1 : 0;
}

int spreading_bytes(int blocks, const Stream& stream) {
  // The shared memory of a Hopper processor, of which a little is reserved for each block.
  constexpr int processor_shared_bytes = 228 << 10;
  if (!stream.overlaps_launches) return 0;
  return processor_shared_bytes / (core::ceil_div(blocks, stream.processors) + 1);
}

void allow_shared_memory(const void* kernel, int bytes) {
  auto& allowed = core::per_thread<std::set<std::pair<const void*, std::uint64_t>>>();
  // Null stands for the current context.
  const std::uint64_t context = serial_of(nullptr);
  if (allowed.contains({kernel, context})) return;
  const OutsideCapture outside_capture;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "reserving shared memory");
  allowed.emplace(kernel, context);
}

int resident_clusters(const void* kernel, const Geometry& geometry) {
  auto& known = core::per_thread<std::map<std::tuple<const void*, int, std::uint64_t>, int>>();
  const std::tuple key{kernel, geometry.cluster_blocks, serial_of(nullptr)};
  if (const auto found = known.find(key); found != known.end()) return found->second;
  const auto blocks = static_cast<unsigned>(geometry.cluster_blocks);
  cudaLaunchAttribute cluster{};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {blocks, 1, 1};
  const cudaLaunchConfig_t config{dim3(blocks),
                                  dim3(static_cast<unsigned>(geometry.threads)),
                                  static_cast<std::size_t>(geometry.shared_bytes),
                                  nullptr,
                                  &cluster,
                                  1};
  const OutsideCapture outside_capture;
  int clusters = 0;
  check(cudaOccupancyMaxActiveClusters(&clusters, kernel, &config), "counting clusters");
  return known[key] = clusters;
}

void launch(const void* kernel, const Geometry& geometry, const Stream& stream,
            const void* argument) {
  std::array<cudaLaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (geometry.is_cooperative) {
    attributes[count].id = cudaLaunchAttributeCooperative;
    attributes[count++].val.cooperative = 1;
  } else if (stream.overlaps_launches) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (geometry.cluster_blocks > 0) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(geometry.cluster_blocks), 1, 1};
  }
  const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(geometry.blocks)),
                                  dim3(static_cast<unsigned>(geometry.threads)),
                                  static_cast<std::size_t>(geometry.shared_bytes),
                                  stream.handle,
                                  attributes.data(),
                                  count};
  std::array arguments{const_cast<void*>(argument)};
  check(cudaLaunchKernelExC(&config, kernel, arguments.data()), "launching a kernel");
}

}  // namespace polygemm::cuda
