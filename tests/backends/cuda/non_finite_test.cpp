// Formats that cannot store a NaN, in a graph, where no call can wait to look for one.
#include <cmath>
#include <functional>
#include <vector>

#include "tests/backends/cuda/on_cuda.hpp"

namespace polygemm::test {
namespace {

class CapturedRounding : public OnCuda {
 protected:
  void capture_and_launch(const std::function<void()>& work) const {
    auto* const stream = static_cast<cudaStream_t>(queue.stream);
    verify::require_success(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work();
    cudaGraph_t graph = nullptr;
    verify::require_success(cudaStreamEndCapture(stream, &graph));
    cudaGraphExec_t executable = nullptr;
    verify::require_success(cudaGraphInstantiate(&executable, graph, 0));
    verify::require_success(cudaGraphLaunch(executable, stream));
    machine->wait();
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
  }

  void spoil_first_row(const Matrix& matrix) const {
    const float infinite = INFINITY;
    machine->copy(matrix.data, &infinite, sizeof infinite);
  }
};

TEST_F(CapturedRounding, AProductStillMarksTheRow) {
  const Matrix a = filled(2, 64, 1.0F);
  const Matrix b = filled(64, 2, 2.0F);
  const Matrix d = filled(2, 2, 0.0F);
  spoil_first_row(a);
  capture_and_launch([&] { gemm(queue, 1, a, b, 0, d, {.operands = i8}); });
  EXPECT_THAT(fetch(d), testing::ElementsAre(testing::IsNan(), testing::IsNan(), 128, 128));
}

TEST_F(CapturedRounding, ASharedScaleBecomesNan) {
  const Matrix source = filled(2, 64, 127.0F);
  const MutableOperand result{filled(2, 64, std::int8_t{0}), i8.per_tensor(), filled(1, 1, 0.0F)};
  capture_and_launch([&] { quantize(queue, source, result); });
  EXPECT_THAT(fetch(result.scales), testing::ElementsAre(1));
  spoil_first_row(source);
  capture_and_launch([&] { quantize(queue, source, result); });
  EXPECT_THAT(fetch(result.scales), testing::ElementsAre(testing::IsNan()));
}

TEST_F(CapturedRounding, AnOutputThatCouldNotShowANanIsRefusedAndLeftAlone) {
  const Matrix source = filled(2, 64, 3.0F);
  const Matrix codes = filled(2, 64, std::int8_t{5});
  const Matrix d = filled(2, 2, std::int32_t{7});
  const auto refused = is_refused("a captured graph could not report it");
  capture_and_launch([&] {
    EXPECT_THAT([&] { quantize(queue, source, MutableOperand(codes)); }, refused);
    EXPECT_THAT([&] { gemm(queue, 1, source, transposed(source), 0, d, {.operands = i8}); },
                refused);
  });
  std::vector<std::int32_t> sums(4);
  machine->copy(sums.data(), d.data, sizeof(std::int32_t) * sums.size());
  EXPECT_THAT(sums, testing::Each(7));
}

}  // namespace
}  // namespace polygemm::test
