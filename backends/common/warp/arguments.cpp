#include "backends/common/warp/arguments.hpp"

#include <algorithm>

#include "backends/common/group_ranges.hpp"
#include "core/base/layout.hpp"
#include "core/steps/kernel_descriptor.hpp"
#include "core/steps/portable/epilogue.hpp"
#include "core/steps/stream_k.hpp"

namespace polygemm::warp {
namespace {

// HIP counts a grid's threads in 32 bits.
constexpr std::uint32_t most_blocks = 1 << 22;

/// A term of it is two along K. Its rows are half a byte apart, which is left to the kernel.
ScaledMatrix mn_major_nibbles_of(const ConstMatrix& matrix, int tile_rows) {
  return {.data = static_cast<const std::byte*>(matrix.data),
          .batch_stride_bytes = matrix.batch > 1 ? matrix.batch_stride / 2 : 0,
          .row_stride_bytes = 0,
          .k_stride_bytes = matrix.col_stride,
          .rows = static_cast<int>(matrix.rows),
          .rows_per_tile = tile_rows,
          .is_in_chunks = false,
          .span_bytes = 0};
}

ScaledMatrix scaled_matrix_of(ConstMatrix matrix, int tile_rows, const core::Feed& feed) {
  if (size_bytes(matrix.element) == 0) {
    if (feed.rows_may_be_contiguous && !core::has_aligned_rows(matrix, word_bytes))
      return mn_major_nibbles_of(matrix, tile_rows);
    matrix = core::as_rows_of_bytes(matrix);
  }
  const int bytes = size_bytes(matrix.element);
  return {static_cast<const std::byte*>(matrix.data),
          matrix.batch > 1 ? matrix.batch_stride * bytes : 0,
          matrix.rows > 1 ? matrix.row_stride * bytes : 0,
          matrix.cols > 1 ? matrix.col_stride * bytes : bytes,
          static_cast<int>(matrix.rows),
          core::rows_within_reach(matrix, tile_rows, feed.tile_reach_bytes),
          core::has_aligned_rows(matrix, core::chunk_bytes),
          matrix.cols <= 1 || matrix.col_stride == 1 ? span_bytes(matrix) : 0};
}

void for_each_launch_of_groups(Arguments arguments, int per_block,
                               const std::function<void(int, const Arguments&)>& launch) {
  const std::uint32_t ranges = core::ceil_div(arguments.grid.batch, common::groups_per_range);
  arguments.blocks_per_range = std::min<std::int64_t>(
      common::blocks_per_range(arguments.grid.batch,
                               std::int64_t{arguments.grid.rows} * arguments.grid.cols, per_block,
                               arguments.lists.groups != nullptr),
      most_blocks);
  const std::uint32_t at_once = most_blocks / arguments.blocks_per_range;
  for (; arguments.first_tile < ranges; arguments.first_tile += at_once) {
    const std::uint32_t now = std::min(ranges - arguments.first_tile, at_once);
    launch(static_cast<int>(now * arguments.blocks_per_range), arguments);
  }
}

SharedTiles shared_tiles_of(const core::StreamK& stream_k, std::uint32_t tiles) {
  static_assert(counters_per_tile * sizeof(std::uint64_t) == core::arrival_bytes);
  auto* const counters = static_cast<std::uint64_t*>(stream_k.workspace);
  const auto count = static_cast<std::uint32_t>(stream_k.tiles);
  return {.first = tiles - count,
          .count = count,
          .parts = stream_k.parts,
          .first_steps = stream_k.first_steps,
          .steps = stream_k.steps,
          .counters = counters,
          .sums = counters + std::size_t{count} * counters_per_tile};
}

bool suits_a_stream(const Arguments& arguments, const core::MultiplyStep& step) {
  // With fewer tiles, a GPU has warps to spare, and streaming gains nothing.
  constexpr std::uint32_t fewest_tiles = 4096;
  const core::Epilogue& epilogue = step.epilogue;
  // A lane's place in a tile is a 32-bit offset.
  const auto is_near = [](std::int64_t stride) { return stride >= 0 && stride < 1 << 24; };
  const std::int64_t depth_bytes = step.a.cols * size_bytes(step.a.element);
  return step.a.element != Element::f64 && epilogue.d.batch > 1 &&
         arguments.grid.count() >= fewest_tiles && step.split_k.count == 1 &&
         !arguments.has_post_ops && arguments.a.is_in_chunks && arguments.b.is_in_chunks &&
         is_near(arguments.a.row_stride_bytes) && is_near(arguments.b.row_stride_bytes) &&
         depth_bytes % core::chunk_bytes == 0 && depth_bytes <= tile_k_bytes &&
         epilogue.a_scales.row_stride == 0 && epilogue.b_scales.row_stride == 0 &&
         arguments.c_is_like_d && !arguments.needs_double && epilogue.d.col_stride == 1 &&
         (epilogue.beta == 0 || epilogue.c.col_stride == 1);
}

}  // namespace

void for_each_launch(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                     core::Chiplets chiplets,
                     const std::function<void(int blocks, const Arguments&)>& launch) {
  const core::Epilogue& epilogue = step.epilogue;
  const bool reads_c = epilogue.beta != 0;
  const auto tiles_of = [](const ScaledMatrix& operand) {
    return static_cast<std::uint32_t>(core::ceil_div(operand.rows, operand.rows_per_tile));
  };
  const ScaledMatrix a = scaled_matrix_of(step.a, kernel.tile.m, kernel.feed);
  const ScaledMatrix b = scaled_matrix_of(step.b, kernel.tile.n, kernel.feed);
  const auto staged = [&](std::int64_t terms) {
    return static_cast<int>(size_bytes(step.b.element) > 0 ||
                                    kernel.is(core::KernelKind::weight_only)
                                ? terms
                                : core::ceil_div(terms * tile_k_bytes, kernel.tile.k));
  };
  Arguments arguments{
      .a = a,
      .b = b,
      .depth = staged(step.b.cols),
      .grid = {static_cast<std::uint32_t>(epilogue.d.batch), tiles_of(a), tiles_of(b),
               std::min(tiles_of(a), tile_band_rows)},
      .chiplets = chiplets,
      .first_tile = 0,
      .epilogue = epilogue,
      .needs_double = !core::factors_fit_f32(epilogue),
      .c_is_like_d = !reads_c || epilogue.c.element == epilogue.d.element,
      .moves_vectors = b.rows_per_tile == kernel.tile.n &&
                       core::has_aligned_rows(epilogue.d, core::chunk_bytes) &&
                       (!reads_c || core::has_aligned_rows(epilogue.c, core::chunk_bytes)),
      .matrices_per_warp = 1,
      .a_blocks = step.a_blocks,
      .b_blocks = step.b_blocks,
      .predicate = step.predicate,
      .moduli = step.moduli,
      .split_k = {step.split_k.count, staged(step.split_k.depth), step.split_k.batch},
      .blocks_per_range = 0,
      .lists = step.lists,
      .terms = static_cast<int>(step.b.cols),
      .positions = static_cast<const std::byte*>(step.positions.data),
      .positions_row_stride = step.positions.row_stride,
      .positions_batch_stride = step.positions.batch_stride,
      .post_ops = step.post_ops,
      .has_post_ops = step.post_ops.has_more_than_factors(),
      .is_transposed = false,
      .shared_tiles = {},
      .spans = step.spans,
  };
  if (kernel.is(core::KernelKind::grouped))
    return for_each_launch_of_groups(arguments, kernel.tile.per_block, launch);
  if (kernel.tile.per_block > 1 && suits_a_stream(arguments, step)) {
    arguments.matrices_per_warp = 8 / size_bytes(step.a.element);
    arguments.grid.batch = core::ceil_div(arguments.grid.batch, arguments.matrices_per_warp);
  }
  const auto per_block = static_cast<std::uint32_t>(kernel.tile.per_block);
  arguments.shared_tiles = shared_tiles_of(step.stream_k, arguments.grid.count());
  const std::uint32_t items =
      arguments.grid.count() + (step.stream_k.parts - 1) * step.stream_k.tiles;
  for (; arguments.first_tile < items; arguments.first_tile += most_blocks * per_block) {
    const std::uint32_t blocks = core::ceil_div(items - arguments.first_tile, per_block);
    launch(static_cast<int>(std::min(blocks, most_blocks)), arguments);
  }
}

}  // namespace polygemm::warp
