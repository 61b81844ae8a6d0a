// Finds scales in three passes: clear them, raise each to what the pieces of its block need, and
// set those still zero to one. A maximum does not depend on its order, so the atomics are
// repeatable.
#include "backends/common/layout.hpp"
#include "backends/common/quantization.hpp"
#include "backends/cuda/pass.cuh"
#include "backends/cuda/passes.hpp"

namespace polygemm::cuda {
namespace {

using common::Position;

struct Search {
  core::ScaleStep step;
  Pieces pieces;
};

/// Columns that one thread covers when the lanes of a warp lie on different rows.
constexpr int sweep_cols = 64;

__device__ std::uint32_t* bits_of(const Matrix& scales, Position at) {
  const Position block{at.batch, scales.rows == 1 ? 0 : at.row, 0};
  return static_cast<std::uint32_t*>(scales.data) + common::offset_of(scales, block);
}

__device__ void raise(const core::ScaleStep& step, Position at, std::uint64_t largest) {
  if (largest == 0) return;
  std::uint32_t* bits = bits_of(step.scales, at);
  const std::uint32_t candidate = __float_as_uint(common::choose_scale(largest, step.element));
  // Most candidates lose, and reading first keeps them from queueing at one address.
  if (candidate > __ldcg(bits)) atomicMax(bits, candidate);
}

template <bool Finishing>
__global__ void __launch_bounds__(pass_threads, 2)
    each_scale_kernel(const __grid_constant__ Search search) {
  wait_for_earlier_kernels();
  search.pieces.for_each([&](const Pieces::Piece& piece) {
    if (lane() >= piece.length) return;
    std::uint32_t* bits = bits_of(search.step.scales, piece.at(lane()));
    if (!Finishing || *bits == 0) *bits = __float_as_uint(Finishing ? 1 : 0);
  });
}

/// `Known` names the source's element where that is worth folding into the code.
template <class Known>
__global__ void __launch_bounds__(pass_threads, 2)
    largest_kernel(const __grid_constant__ Search search) {
  wait_for_earlier_kernels();
  core::Panel source = search.step.source;
  Known::fix(source.values.element);
  search.pieces.for_each([&](const Pieces::Piece& piece) {
    std::uint64_t largest = 0;
    const auto include = [&](Position at) {
      largest = max(largest, common::magnitude_key(common::value_of(source, at)));
    };
    if (piece.down_columns) {
      if (lane() >= piece.length) return;
      Position at = piece.at(lane());
      const std::int64_t end = min((at.col + 1) * sweep_cols, source.values.cols);
#pragma unroll 8
      for (at.col *= sweep_cols; at.col < end; ++at.col) include(at);
      raise(search.step, at, largest);
      return;
    }
#pragma unroll 8
    for (int offset = lane(); offset < piece.length; offset += lanes) include(piece.at(offset));
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      largest = max(largest, __shfl_xor_sync(~0U, largest, distance));
    }
    if (lane() == 0) raise(search.step, piece.at(0), largest);
  });
}

void find_largest(const core::ScaleStep& step, const Stream& stream) {
  ConstMatrix walked = step.source.values;
  const bool down_columns = common::runs_down_columns(walked);
  if (down_columns) walked.cols = common::ceil_div(walked.cols, sweep_cols);
  const Search search{step, Pieces(walked, down_columns, down_columns ? lanes : 64 * lanes)};
  if (search.pieces.count == 0) return;
  const auto kernel = walked.element == Element::f32    ? largest_kernel<Fixed<Element::f32>>
                      : walked.element == Element::f64  ? largest_kernel<Fixed<Element::f64>>
                      : walked.element == Element::bf16 ? largest_kernel<Fixed<Element::bf16>>
                                                        : largest_kernel<AnyElement>;
  launch_pass(kernel, search.pieces.blocks(), stream, search);
}

}  // namespace

void find_scales(const core::ScaleStep& step, const Stream& stream) {
  const Search each{step, Pieces(step.scales, true, lanes)};
  launch_pass(each_scale_kernel<false>, each.pieces.blocks(), stream, each);
  find_largest(step, stream);
  launch_pass(each_scale_kernel<true>, each.pieces.blocks(), stream, each);
}

}  // namespace polygemm::cuda
