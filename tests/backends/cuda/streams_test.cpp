// Streams, graphs and memory spaces. The first test must stay first: it needs a fresh process.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <future>
#include <span>
#include <thread>
#include <vector>

#include "tests/backends/cuda/on_cuda.hpp"
#include "tests/support/drawn_call.hpp"

namespace polygemm::test {
namespace {

using testing::Each;
using verify::require_success;

class Cuda : public OnCuda {
 protected:
  /// Returns a function that replays what `work` enqueued.
  [[nodiscard]] std::function<void()> capture(const std::function<void()>& work) const {
    auto* const stream = static_cast<cudaStream_t>(queue.stream);
    require_success(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work();
    cudaGraph_t graph = nullptr;
    require_success(cudaStreamEndCapture(stream, &graph));
    cudaGraphExec_t executable = nullptr;
    require_success(cudaGraphInstantiate(&executable, graph, 0));
    cudaGraphDestroy(graph);
    return [stream, owner = std::shared_ptr<CUgraphExec_st>(executable, cudaGraphExecDestroy)] {
      require_success(cudaGraphLaunch(owner.get(), stream));
    };
  }
};

TEST_F(Cuda, TheFirstCallOfAProcessCanBeCaptured) {
  const Matrix a = filled(33, 77, 1.0F);
  const Matrix b = filled(77, 21, 2.0F);
  const Matrix d = filled(33, 21, 0.0F);
  const auto replay = capture([&] { gemm(queue, 1, a, b, 1, d, {.operands = f16.per_row()}); });
  EXPECT_THAT(fetch(d), Each(0));
  replay();
  replay();
  EXPECT_THAT(fetch(d), Each(2 * 154));
}

TEST_F(Cuda, EveryDrawnCallCanBeCaptured) {
  check_captured_calls(
      unnamed(*machine), verify::find_device("cuda"),
      [&](const auto& work) { return capture(work); }, setting("POLYGEMM_TEST_CALLS", 1000), 280);
}

TEST_F(Cuda, AProductWhoseSumsLieInTheGraphsOwnMemoryCanBeCaptured) {
  constexpr std::int64_t side = 1280;
  const Matrix weights = filled(side, side, BFloat16(0.125));
  const Matrix bias = filled(side, 1, 3.0F);
  const Options options{
      .epilogue = {.col_bias = ConstVector(static_cast<const float*>(bias.data), side)}};
  for (const std::int64_t rows : {1, 256}) {
    const Matrix a = filled(rows, side, BFloat16(1));
    const Matrix d = filled(rows, side, BFloat16(1));
    const double beta = rows > 1 ? 1 : 0;
    capture([&] { gemm(queue, 1, a, weights, beta, d, options); })();
    std::vector<BFloat16> result(rows * side);
    machine->copy(result.data(), d.data, result.size() * sizeof(BFloat16));
    for (const BFloat16 each : result) ASSERT_EQ(static_cast<double>(each), 163 + beta);
  }
}

TEST_F(Cuda, AGraphWithStreamKRunsAgainOnTheWorkspaceThatItLeft) {
  constexpr std::int64_t depth = 4096;
  const Matrix a = filled(384, depth, BFloat16(1));
  const Matrix b = filled(depth, 512, BFloat16(0.5));
  const Matrix d = filled(384, 512, 0.0F);
  Options options{.kernel = "wgmma.bf16.128x256.c2/stream"};
  if (!plan(queue, a, b, d).kernel.starts_with("wgmma")) GTEST_SKIP() << "needs a Hopper GPU";
  const std::size_t bytes = plan(queue, a, b, d, options).workspace_bytes;
  ASSERT_GT(bytes, 0);
  options.workspace = {filled(1, static_cast<std::int64_t>(bytes / sizeof(float)), 7.0F).data,
                       bytes};
  const auto replay = capture([&] { gemm(queue, 1, a, b, 1, d, options); });
  for (int run = 0; run < 50; ++run) replay();
  EXPECT_THAT(fetch(d), Each(50 * depth / 2));
}

TEST_F(Cuda, ACaptureTakesMemoryThatItsGraphAllocatesAndStillRefusesTheHosts) {
  auto* const stream = static_cast<cudaStream_t>(queue.stream);
  const Matrix ones = filled(64, 64, 1.0F);
  const Matrix d = filled(64, 64, 0.0F);
  const std::vector<float> host(ones.rows * ones.cols);
  capture([&] {
    Matrix between = d;
    require_success(cudaMallocAsync(&between.data, host.size() * sizeof(float), stream));
    gemm(queue, 1, ones, ones, 0, between);
    gemm(queue, 1, between, ones, 0, d);
    require_success(cudaFreeAsync(between.data, stream));
    EXPECT_THAT([&] { gemm(queue, 1, row_major(host.data(), 64, 64), ones, 0, d); },
                is_rejected("A is in host memory"));
  })();
  EXPECT_THAT(fetch(d), Each(64 * 64));
}

/// A row of ones, with one block of `far` ones, times its reciprocal: each term is one.
struct SpreadScales {
  static constexpr std::int64_t depth = 256;

  SpreadScales(const verify::Machine& on, std::int64_t count)
      : machine(on),
        rows(count),
        codes(on.allocate(count * depth / 2)),
        scales(on.allocate(2 * count * depth / 32)) {
    const std::vector<std::uint8_t> ones(count * depth / 2, 0x22);
    on.copy(codes.get(), ones.data(), ones.size());
  }

  void spread_by(int binades) const {
    std::vector<std::uint8_t> bytes(2 * rows * depth / 32, 127);
    for (std::size_t index = 0; index < bytes.size(); index += depth / 32)
      bytes[index] += 2 * index < bytes.size() ? binades : -binades;
    machine.copy(scales.get(), bytes.data(), bytes.size());
  }

  [[nodiscard]] Operand side(int index) const {
    return {ConstMatrix{codes.get(), Element::e2m1, rows, depth, depth, 1}, mxfp4,
            ConstMatrix{scales.get() + index * rows * depth / 32, Element::u8, rows, depth / 32,
                        depth / 32, 1}};
  }

  const verify::Machine& machine;
  std::int64_t rows;
  verify::Memory codes;
  verify::Memory scales;
};

TEST_F(Cuda, EachGuardHandsOverToTheNextRoute) {
  if (verify::find_device("cuda").target.front() != 'h') GTEST_SKIP() << "needs Hopper";
  const Options options{.accuracy = fast, .kernel = "wgmma.fp8-fast.128x256"};
  for (const std::int64_t side : {200, 15000}) {
    const SpreadScales data(*machine, side);
    const Matrix d = filled(side, side, 0.0F);
    const auto call = [&] {
      gemm(queue, 1, data.side(0), transposed(data.side(1)), 1, d, options);
    };
    const Plan chosen = plan(queue, data.side(0), transposed(data.side(1)), d, options);
    EXPECT_EQ(chosen.explain().find("take wgmma.bf16") != std::string::npos, side > 200);
    const auto replay = capture(call);
    float expected = 0;
    // Out of FP8's window, then out of BF16's, and back in both.
    for (const int binades : {0, 60, 127, 3}) {
      data.spread_by(binades);
      call();
      replay();
      expected += 2 * SpreadScales::depth;
      const auto result = fetch(d);
      EXPECT_EQ(std::ranges::count(result, expected), side * side) << side << " " << binades;
    }
  }
}

TEST_F(Cuda, ACapturedEmulationSurveysItsDataAtEachReplay) {
  constexpr std::int64_t depth = 1024;
  const Matrix a = filled(40, depth, 3.0F);
  const Matrix b = filled(depth, 24, 2.0F);
  const Matrix d = filled(40, 24, 0.0F);
  for (const Options& options :
       {Options{.emulation = Emulation::parts}, Options{.emulation = Emulation::residues},
        Options{.accuracy = reproducible}}) {
    const auto replay = capture([&] { gemm(queue, 1, a, b, 0, d, options); });
    for (const float first : {5.0F, HUGE_VALF, 7.0F}) {
      machine->copy(a.data, &first, sizeof first);
      replay();
      const auto result = fetch(d);
      EXPECT_THAT(std::span(result).first(24), Each(6 * (depth - 1) + 2 * first));
      EXPECT_THAT(std::span(result).subspan(24), Each(6 * depth));
    }
  }
}

TEST_F(Cuda, CallsOnOtherStreamsLeaveACaptureWhole) {
  const Matrix a = filled(33, 77, 1.0F);
  const Matrix d = filled(33, 33, 0.0F);
  const Matrix captured = filled(33, 33, 0.0F);
  const std::vector<float> ones(64, 1);
  std::vector<float> sums(64);
  const ConstMatrix on_host = row_major(ones.data(), 8, 8);
  const Options packed{.operands = bf16};
  const auto other = verify::open_cuda_machine(0);
  const auto add_products = [&] {
    gemm(other->queue(), 1, a, transposed(a), 1, d, packed);
    wait(other->queue());
    gemm(Queue::host(), 1, on_host, on_host, 1, row_major(sums.data(), 8, 8), {.backend = "cuda"});
  };
  const auto replay = capture([&] {
    add_products();
    std::async(std::launch::async, add_products).get();
    gemm(queue, 1, a, transposed(a), 1, captured, packed);
  });
  replay();
  EXPECT_THAT(fetch(captured), Each(77));
  EXPECT_THAT(fetch(d), Each(2 * 77));
  EXPECT_THAT(sums, Each(16));
}

TEST_F(Cuda, AGraphOutlivesGrowthOfTheWorkspace) {
  const Matrix small = filled(31, 31, 1.0F);
  const Matrix d = filled(31, 31, 0.0F);
  gemm(queue, 1, small, small, 1, d, {.operands = bf16});
  const auto replay = capture([&] { gemm(queue, 1, small, small, 1, d, {.operands = bf16}); });
  const Matrix large = filled(1501, 1501, 3.0F);
  const Matrix large_d = filled(1501, 1501, 0.0F);
  gemm(queue, 1, large, large, 0, large_d, {.operands = bf16});
  replay();
  EXPECT_THAT(fetch(d), Each(2 * 31));
  EXPECT_THAT(fetch(large_d), Each(9 * 1501));
}

TEST_F(Cuda, CallsWaitForASlowKernelOnTheirStream) {
  constexpr std::int64_t depth = 1 << 18;
  const Matrix ones = filled(64, depth, BFloat16(1));
  const Matrix nans = filled(64, 64, BFloat16(std::nan("")));
  const Matrix c = filled(64, 64, 0.0F);
  const Matrix squared = filled(64, 64, 0.0F);
  // One block takes this whole sum, and writes ones at its very end.
  const auto slowly_write = [&](double value) {
    gemm(queue, value / depth, ones, transposed(ones), 0, c);
  };
  slowly_write(1);
  gemm(queue, 0, nans, nans, 2, c);
  EXPECT_THAT(fetch(c), Each(2));
  slowly_write(1);
  gemm(queue, 1, ConstMatrix{nullptr, Element::bf16, 64, 0},
       ConstMatrix{nullptr, Element::bf16, 0, 64}, 2, c);
  EXPECT_THAT(fetch(c), Each(2));
  for (const Format& format : {tf32, bf16}) {
    const double value = format == tf32 ? 3 : 5;
    slowly_write(value);
    gemm(queue, 1, c, transposed(c), 0, squared, {.operands = format});
    EXPECT_THAT(fetch(squared), Each(64 * value * value));
  }
}

TEST_F(Cuda, ARepeatedCallReadsItsMatricesAgainAndAChangedOneIsNoticed) {
  const Matrix a = filled(16, 16, 1 + 0x1p-9F);
  const Matrix d = filled(16, 16, 0.0F);
  const auto repeat = [&](double alpha, const Matrix& b, const Format& format) {
    for (int call = 0; call < 3; ++call)
      gemm(queue, alpha, a, transposed(b), call == 0 ? 0 : 1, d, {.operands = format});
    return fetch(d);
  };
  const Matrix ones = filled(16, 16, 1.0F);
  const Matrix twos = filled(16, 16, 2.0F);
  EXPECT_THAT(repeat(1, ones, tf32), Each(48 * (1 + 0x1p-9)));
  EXPECT_THAT(repeat(1, ones, bf16), Each(48));
  EXPECT_THAT(repeat(-1, ones, tf32), Each(-48 * (1 + 0x1p-9)));
  EXPECT_THAT(repeat(0.5, ones, tf32), Each(24 * (1 + 0x1p-9)));
  EXPECT_THAT(repeat(1, twos, tf32), Each(96 * (1 + 0x1p-9)));
  machine->copy(ones.data, twos.data, 256 * sizeof(float));
  EXPECT_THAT(repeat(1, ones, tf32), Each(96 * (1 + 0x1p-9)));
}

TEST_F(Cuda, ACallOnOtherMatricesOfTheSameFormIsStillChecked) {
  const Matrix ones = filled(16, 16, 1.0F);
  const Matrix twos = filled(16, 16, 2.0F);
  const Matrix d = filled(16, 16, 5.0F);
  const Matrix other_d = filled(16, 16, 7.0F);
  const auto update = [&](const ConstMatrix& a, const Matrix& c, const Matrix& result) {
    gemm(queue, 1, a, transposed(ones), 1, c, result, {.operands = tf32});
  };
  update(ones, d, d);
  update(twos, other_d, other_d);
  EXPECT_THAT(fetch(d), Each(21));
  EXPECT_THAT(fetch(other_d), Each(39));
  update(ones, d, other_d);
  EXPECT_THAT(fetch(other_d), Each(37));

  alignas(256) const std::array<float, 256> host{};
  EXPECT_THAT([&] { update(row_major(host.data(), 16, 16), d, d); }, is_rejected("A is in host"));
  EXPECT_THAT([&] { update(d, d, d); }, is_rejected("D overlaps A"));
  EXPECT_THAT(fetch(d), Each(21));
}

TEST_F(Cuda, ANewThreadNeedsNoSetUp) {
  const Matrix a = filled(16, 16, Half(1));
  const Matrix d = filled(16, 16, 0.0F);
  std::thread([&] { gemm(Queue::cuda(queue.stream), 1, a, a, 0, d); }).join();
  EXPECT_THAT(fetch(d), Each(16));
}

TEST_F(Cuda, MemoryInTheWrongSpaceIsNamed) {
  const std::vector<Half> host(256, Half(1));
  std::vector<float> host_d(256, 7);
  const ConstMatrix on_host = row_major(host.data(), 16, 16);
  const Matrix on_device = filled(16, 16, Half(1));
  const Matrix d = filled(16, 16, 7.0F);
  EXPECT_THAT([&] { gemm(queue, 1, on_device, on_host, 0, d); },
              is_rejected("B is in host memory"));
  EXPECT_THAT([&] { gemm(queue, 1, on_device, on_device, 0, row_major(host_d.data(), 16, 16)); },
              is_rejected("D is in host memory"));
  EXPECT_THAT(
      [&] { gemm(Queue::host(), 1, on_device, on_host, 0, row_major(host_d.data(), 16, 16)); },
      is_rejected("A is in cuda device memory"));
  EXPECT_THAT([&] { gemm(Queue::cuda(nullptr, 99), 1, on_device, on_device, 0, d); },
              is_rejected("device 99"));
  EXPECT_THAT([&] { gemm(queue, 1, on_device, on_device, 0, d, {.backend = "cpu"}); },
              is_rejected("cannot run on a cuda queue"));
  EXPECT_THAT([&] { gemm(queue, 1, on_device, on_device, 0, d, {.accuracy = tolerance(1e-30)}); },
              is_refused("exceeds the tolerance"));
  EXPECT_THAT(fetch(d), Each(7));
  EXPECT_THAT(host_d, Each(7));
}

TEST_F(Cuda, PinnedMemoryIsUsedInPlace) {
  void* pinned = nullptr;
  require_success(cudaMallocHost(&pinned, 512 * sizeof(float)));
  const std::span values(static_cast<float*>(pinned), 512);
  std::ranges::fill(values, 1);
  const Matrix a = row_major(values.data(), 16, 16);
  const Matrix d = row_major(&values[256], 16, 16);
  gemm(Queue::host(), 1, a, transposed(a), 1, d, {.operands = tf32, .backend = "cuda"});
  gemm(queue, 1, a, a, 1, d, {.operands = bf16});
  EXPECT_THAT(fetch(d), Each(33));
  require_success(cudaFreeHost(pinned));
}

}  // namespace
}  // namespace polygemm::test
