// Programs that make CUDA contexts of their own, or reset the device. A reset ends the fixtures of
// other tests, so these are a program of their own.
#include <cuda.h>
#include <dlfcn.h>

#include <thread>
#include <vector>

#include "tests/backends/cuda/on_cuda.hpp"

namespace polygemm::test {
namespace {

using testing::Each;

/// The driver is not linked, so that the program starts without one.
template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  const auto function = reinterpret_cast<CUresult (*)(Arguments...)>(dlsym(library, name));
  ASSERT_EQ(function(arguments...), CUDA_SUCCESS) << name;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  call_driver("cuCtxGetCurrent", &context);
  return context;
}

CUcontext push_new_context() {
  CUcontext context = nullptr;
  call_driver("cuCtxCreate_v2", &context, 0U, 0);
  return context;
}

/// Large enough for several threads to copy it, and for a kernel with much shared memory.
void expect_staged_product_right() {
  constexpr std::int64_t side = 2048;
  const std::vector<float> twos(side * side, 2);
  std::vector<float> d(side * side, 1);
  const ConstMatrix a = row_major(twos.data(), side, side);
  const CUctx_st* const before = current_context();
  gemm(Queue::host(), 1, a, a, 1, row_major(d.data(), side, side),
       {.operands = bf16, .backend = "cuda"});
  EXPECT_EQ(std::ranges::count(d, 4 * side + 1), side * side);
  EXPECT_EQ(current_context(), before);
}

using CudaContexts = OnCuda;

TEST_F(CudaContexts, AProgramMayDestroyTheContextThatACallUsed) {
  for (int round = 0; round < 3; ++round) {
    CUctx_st* const own = push_new_context();
    expect_staged_product_right();
    call_driver("cuCtxDestroy_v2", own);
    expect_staged_product_right();
  }
}

TEST_F(CudaContexts, AThreadWithoutAContextIsLeftWithout) {
  std::thread([] {
    ASSERT_EQ(current_context(), nullptr);
    expect_staged_product_right();
  }).join();
}

TEST_F(CudaContexts, ACallRunsInTheContextOfItsStream) {
  const Matrix a = filled(256, 256, Half(1));
  const Matrix d = filled(256, 256, 0.0F);
  CUctx_st* const other = push_new_context();
  // The second call repeats the launch of the first.
  for (int call = 0; call < 2; ++call) gemm(queue, 1, a, a, 1, d);
  EXPECT_EQ(current_context(), other);
  call_driver("cuCtxDestroy_v2", other);
  EXPECT_THAT(fetch(d), Each(512));
}

TEST_F(CudaContexts, ARepeatedCallNoticesANewContext) {
  for (int round = 0; round < 3; ++round) {
    CUctx_st* const own = push_new_context();
    const std::vector<Half> ones(512 * 512, Half(1));
    CUdeviceptr memory_of_own = 0;
    call_driver("cuMemAlloc_v2", &memory_of_own, ones.size() * 6);
    call_driver("cuMemcpyHtoD_v2", memory_of_own, ones.data(), ones.size() * 2);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers.
    auto* const a = reinterpret_cast<Half*>(memory_of_own);
    const Matrix d = row_major(reinterpret_cast<float*>(a + ones.size()), 512, 512);
    for (int call = 0; call < 2; ++call)
      gemm(Queue::cuda(), 1, row_major(a, 512, 512), row_major(a, 512, 512), 0, d);
    std::vector<float> sums(ones.size());
    call_driver("cuMemcpyDtoH_v2", sums.data(), memory_of_own + ones.size() * 2, sums.size() * 4);
    EXPECT_THAT(sums, Each(512));
    call_driver("cuCtxDestroy_v2", own);
    verify::require_success(cudaSetDevice(0));
  }
}

TEST_F(CudaContexts, CallsGoOnAfterTheDeviceIsReset) {
  machine.reset();
  for (int round = 0; round < 2; ++round) {
    expect_staged_product_right();
    verify::require_success(cudaDeviceReset());
  }
  expect_staged_product_right();
}

}  // namespace
}  // namespace polygemm::test
