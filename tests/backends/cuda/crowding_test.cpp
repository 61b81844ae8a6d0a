// Calls on a GPU whose processors or memory are mostly taken by others.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <span>
#include <thread>

#include "tests/backends/cuda/on_cuda.hpp"
#include "tests/backends/cuda/squatter.hpp"
#include "tests/support/drawn_call.hpp"

namespace polygemm::test {
namespace {

using testing::Each;
using verify::require_success;

using CrowdedCuda = OnCuda;

bool soon(const std::function<bool()>& has_happened) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (!has_happened()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

/// It must stay first, while the pool has kept nothing.
TEST_F(CrowdedCuda, WithoutMemoryACallTakesARouteThatNeedsNone) {
  verify::Subject subject = unnamed(*machine);
  subject.call = [&](const auto&... arguments) {
    constexpr std::size_t left_bytes = 19 << 20;
    std::vector<verify::Memory> hogs;
    while (machine->free_bytes() > left_bytes + (2 << 20))
      hogs.push_back(machine->allocate(
          std::max<std::size_t>((machine->free_bytes() - left_bytes) / 2, 2 << 20)));
    gemm(arguments...);
    machine->wait();
  };
  for (const auto& [element, side] :
       {std::pair{Element::f32, 4096}, {Element::bf16, 4095}, {Element::c64, 2048}}) {
    verify::Trial trial{.m = side, .n = side, .k = side, .data = verify::Data::random, .beta = 1};
    trial.a.stored = trial.b.stored = Format{trial.output = element};
    trial.spacing = verify::Spacing::tight;
    trial.samples_per_axis = 8;
    EXPECT_NO_THROW(run(subject, trial)) << name(element);
  }
}

TEST_F(CrowdedCuda, ProductsEndWhileAnotherStreamHoldsMostProcessors) {
  const Matrix wide = filled(4096, 512, BFloat16(1));
  const Matrix deep = filled(128, 1 << 16, BFloat16(1));
  const Matrix wide_d = filled(4096, 4096, 0.0F);
  const Matrix deep_d = filled(128, 128, 0.0F);
  const auto add_products = [&] {
    gemm(queue, 1, wide, transposed(wide), 1, wide_d);
    gemm(queue, 1, deep, transposed(deep), 1, deep_d);
  };
  // Loading a kernel may wait for the whole device.
  add_products();
  machine->wait();

  const int blocks = verify::find_device("cuda").processors * 3 / 4;
  void* pinned = nullptr;
  require_success(cudaMallocHost(&pinned, (blocks + 1) * sizeof(int)));
  const std::unique_ptr<void, decltype(&cudaFreeHost)> owner(pinned, cudaFreeHost);
  const std::span arrived(static_cast<int*>(pinned), blocks);
  int& leave = static_cast<int*>(pinned)[blocks] = 0;
  std::ranges::fill(arrived, 0);
  const auto other = verify::open_cuda_machine(0);
  require_success(start_squatters(blocks, arrived.data(), &leave,
                                  static_cast<cudaStream_t>(other->queue().stream)));
  EXPECT_TRUE(soon([&] {
    return std::ranges::all_of(arrived, [](int& word) { return std::atomic_ref(word) == 1; });
  }));
  add_products();
  EXPECT_TRUE(soon(
      [&] { return cudaStreamQuery(static_cast<cudaStream_t>(queue.stream)) == cudaSuccess; }));
  std::atomic_ref(leave).store(1);
  other->wait();
  EXPECT_THAT(fetch(wide_d), Each(2 * 512));
  EXPECT_THAT(fetch(deep_d), Each(2 << 16));
}

TEST_F(CrowdedCuda, WithoutMemoryToQuantiseACallFailsClearlyAndTheNextWorks) {
  constexpr std::int64_t k = 1 << 22;
  // Its rows are one, so only its packed copy is large.
  Matrix a = filled(1, k, 1.0F);
  a.rows = 512;
  a.row_stride = 0;
  const Matrix d = filled(512, 512, 7.0F);
  const auto multiply = [&] { gemm(queue, 1, a, transposed(a), 0, d, {.operands = i8.per_row()}); };
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  require_success(cudaMemGetInfo(&free_bytes, &total_bytes));
  verify::Memory hog = machine->allocate(free_bytes - (512 << 20));
  EXPECT_THAT(multiply, fails_with(ErrorCode::memory, "allocating workspace"));
  EXPECT_THAT(fetch(d), Each(7));
  hog.reset();
  multiply();
  EXPECT_THAT(fetch(d), Each(testing::FloatEq(k)));
}

}  // namespace
}  // namespace polygemm::test
