#include "backends/common/epilogue.hpp"
#include "backends/cuda/pass.cuh"
#include "backends/cuda/passes.hpp"

namespace polygemm::cuda {
namespace {

struct Combination {
  core::CombineStep step;
  Pieces pieces;
};

__global__ void __launch_bounds__(pass_threads)
    combine_kernel(const __grid_constant__ Combination work) {
  wait_for_earlier_kernels();
  work.pieces.for_each([&](const Pieces::Piece& piece) {
    for (int offset = lane(); offset < piece.length; offset += lanes) {
      common::combine_element(work.step, piece.at(offset));
    }
  });
}

}  // namespace

void combine(const core::CombineStep& step, const Stream& stream) {
  const Combination work{step, Pieces(step.epilogue.d, false, 4 * lanes)};
  launch_pass(combine_kernel, work.pieces.blocks(), stream, work);
}

}  // namespace polygemm::cuda
