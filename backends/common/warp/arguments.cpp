#include "backends/common/warp/arguments.hpp"

#include <algorithm>

#include "backends/common/epilogue.hpp"
#include "backends/common/layout.hpp"

namespace polygemm::warp {
namespace {

ConstMatrix in_whole_bytes(const ConstMatrix& matrix) {
  return size_bytes(matrix.element) == 0 ? common::as_rows_of_bytes(matrix) : matrix;
}

Panel panel_of(const ConstMatrix& matrix, int tile_rows, const core::Feed& feed) {
  const int bytes = size_bytes(matrix.element);
  return {static_cast<const std::byte*>(matrix.data),
          matrix.batch > 1 ? matrix.batch_stride * bytes : 0,
          matrix.rows > 1 ? matrix.row_stride * bytes : 0,
          matrix.cols > 1 ? matrix.col_stride * bytes : bytes,
          static_cast<int>(matrix.rows),
          common::rows_within_reach(matrix, tile_rows, feed.tile_reach_bytes),
          common::has_aligned_rows(matrix, common::chunk_bytes)};
}

}  // namespace

void for_each_launch(const core::KernelRow& kernel, const core::MultiplyStep& step,
                     common::Chiplets chiplets,
                     const std::function<void(int blocks, const Arguments&)>& launch) {
  constexpr std::uint32_t band_rows = 8;
  // HIP counts a grid's threads in 32 bits.
  constexpr std::uint32_t most_blocks = 1 << 22;
  const core::Epilogue& epilogue = step.epilogue;
  const bool reads_c = epilogue.beta != 0;
  const auto tiles_of = [](const Panel& panel) {
    return static_cast<std::uint32_t>(common::ceil_div(panel.rows, panel.rows_per_tile));
  };
  const Panel a = panel_of(in_whole_bytes(step.a), kernel.tile.m, kernel.feed);
  const Panel b = panel_of(in_whole_bytes(step.b), kernel.tile.n, kernel.feed);
  Arguments arguments{
      .a = a,
      .b = b,
      .depth = static_cast<int>(in_whole_bytes(step.a).cols),
      .grid = {static_cast<std::uint32_t>(epilogue.d.batch), tiles_of(a), tiles_of(b),
               std::min(tiles_of(a), band_rows)},
      .chiplets = chiplets,
      .first_tile = 0,
      .epilogue = epilogue,
      .needs_double = !common::factors_fit_f32(epilogue),
      .c_is_like_d = !reads_c || epilogue.c.element == epilogue.d.element,
      .moves_vectors = b.rows_per_tile == kernel.tile.n &&
                       common::has_aligned_rows(epilogue.d, common::chunk_bytes) &&
                       (!reads_c || common::has_aligned_rows(epilogue.c, common::chunk_bytes)),
      .a_blocks = step.a_blocks,
      .b_blocks = step.b_blocks,
      .gate = step.gate,
      .moduli = step.moduli,
      .slices = step.slices,
  };
  const auto per_block = static_cast<std::uint32_t>(kernel.tile.per_block);
  for (; arguments.first_tile < arguments.grid.count();
       arguments.first_tile += most_blocks * per_block) {
    const std::uint32_t blocks =
        common::ceil_div(arguments.grid.count() - arguments.first_tile, per_block);
    launch(static_cast<int>(std::min(blocks, most_blocks)), arguments);
  }
}

}  // namespace polygemm::warp
