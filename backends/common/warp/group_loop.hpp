// The kernel for grouped GEMM and pointer batches, whose addresses, and perhaps sizes, only the
// device knows. backends/common/group_ranges.hpp says who takes which tile.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/range_tiles.hpp"
#include "backends/common/warp/geometry.hpp"
#include "core/steps/portable/fused_post_ops.hpp"
#include "polygemm/batches.hpp"

namespace polygemm::warp {

/// `Loop` must read any strides, and take one element on both sides.
template <class Loop, BlockShape Shape>
class GroupLoop {
 public:
  using Arguments = warp::Arguments;
  static constexpr int threads = Loop::threads;
  static constexpr int per_processor = Loop::per_processor;
  static constexpr int shared_bytes = Loop::shared_bytes;

  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    if (!core::holds(arguments.predicate)) return;
    constexpr std::uint32_t per_block = Shape.tiles_per_block();
    const std::uint32_t blocks = arguments.blocks_per_range;
    const std::uint32_t first =
        (arguments.first_tile + simt::block_index() / blocks) * common::groups_per_range;
    // NOLINTNEXTLINE(misc-const-correctness): only the largest tiles assign it again.
    common::RangeTiles range = range_from(arguments, first);
    POLYGEMM_UNROLL_BY(1)
    for (std::uint64_t turn = simt::block_index() % blocks * per_block + simt::warp() % per_block;
         turn < range.count(); turn += blocks * per_block) {
      const auto [group, tile] = range.find(turn);
      Arguments own = product_at(arguments, first + group);
      apply_factors(own, first + group);
      const auto at = grid_of(own).at(tile);
      Loop::run_tile(own, tile_at(own, {first + group, at.row, at.col}), shared);
      if constexpr (shared_bytes > 0) simt::barrier();
      // The largest tiles leave no registers to keep the range, and take far longer than this.
      if constexpr (Shape.m * Shape.n >= 128 * 128)
        range = range_from(arguments, simt::anew(static_cast<int>(first)));
    }
  }

 private:
  static constexpr int element_bytes = Loop::element_bytes;

  static POLYGEMM_DEVICE core::TileGrid<std::uint32_t> grid_of(const Arguments& product) {
    const auto rows = static_cast<std::uint32_t>(core::ceil_div(product.a.rows, Shape.m));
    return {1, rows, static_cast<std::uint32_t>(core::ceil_div(product.b.rows, Shape.n)),
            core::lesser(rows, tile_band_rows)};
  }

  static POLYGEMM_DEVICE common::RangeTiles range_from(const Arguments& arguments,
                                                       std::uint32_t first) {
    const std::uint32_t counted = first + common::RangeTiles::own_group();
    return common::RangeTiles(
        counted < arguments.grid.batch ? grid_of(product_at(arguments, counted)).count() : 0);
  }

  static POLYGEMM_DEVICE bool is_aligned(const void* data, std::int64_t stride_bytes = 0) {
    return (reinterpret_cast<std::uintptr_t>(data) | stride_bytes) % core::chunk_bytes == 0;
  }

  /// The launch's arguments, specialised to one matrix of D. An operand that has its own address
  /// has a batch stride of zero.
  static POLYGEMM_DEVICE Arguments product_at(const Arguments& arguments, std::uint32_t index) {
    Arguments own = arguments;
    const core::MatrixLists& lists = arguments.lists;
    core::Epilogue& epilogue = own.epilogue;
    if (lists.groups != nullptr) describe(core::load_global<Group<void>>(lists.groups, index), own);
    if (lists.a != nullptr) own.a.data = core::load_pointer<const std::byte>(lists.a, index);
    if (lists.b != nullptr) own.b.data = core::load_pointer<const std::byte>(lists.b, index);
    if (lists.d != nullptr) epilogue.d.data = core::load_pointer<void>(lists.d, index);
    if (lists.groups != nullptr || lists.d != nullptr) epilogue.c = epilogue.d;
    for (ScaledMatrix* operand : {&own.a, &own.b}) {
      operand->data = simt::as_global(operand->data);
      operand->is_in_chunks = operand->is_in_chunks && is_aligned(operand->data);
      operand->span_bytes = 0;
    }
    epilogue.c.data = simt::as_global(epilogue.c.data);
    epilogue.d.data = simt::as_global(epilogue.d.data);
    own.moves_vectors = own.moves_vectors && is_aligned(epilogue.d.data);
    own.a.rows_per_tile = Shape.m;
    own.b.rows_per_tile = Shape.n;
    own.split_k = {};
    return own;
  }

  /// Multiplies alpha and beta by the factors that lie in memory, if any. A factor of zero hides
  /// any NaN in its term.
  static POLYGEMM_DEVICE void apply_factors(Arguments& own, std::uint32_t index) {
    const core::FusedPostOps& post_ops = own.post_ops;
    core::Epilogue& epilogue = own.epilogue;
    epilogue.alpha = core::whole_factor(epilogue.alpha, post_ops.alpha, index);
    epilogue.beta = core::whole_factor(epilogue.beta, post_ops.beta, index);
    if (epilogue.alpha == 0) own.depth = 0;
    own.needs_double = !core::factors_fit_f32(epilogue);
  }

  static POLYGEMM_DEVICE int within_limits(std::int64_t extent) {
    return static_cast<int>(core::lesser(core::greater(extent, 0), largest_extent));
  }

  static POLYGEMM_DEVICE ScaledMatrix scaled_matrix_of(const Strided<const void>& matrix,
                                                       std::int64_t rows) {
    const std::int64_t row_stride_bytes = matrix.row_stride * element_bytes;
    return {static_cast<const std::byte*>(matrix.data),
            0,
            row_stride_bytes,
            matrix.col_stride * element_bytes,
            within_limits(rows),
            0,
            matrix.col_stride == 1 && is_aligned(nullptr, row_stride_bytes),
            0};
  }

  template <class T>
  static POLYGEMM_DEVICE Strided<T> turned(const Strided<T>& matrix) {
    return {matrix.data, matrix.col_stride, matrix.row_stride};
  }

  static POLYGEMM_DEVICE void describe(Group<void> group, Arguments& own) {
    // Stores go along rows, so a column-major C is computed as the transpose.
    own.is_transposed = group.c.row_stride < group.c.col_stride;
    if (own.is_transposed) {
      group = {group.n,         group.m,         group.k,    turned(group.b),
               turned(group.a), turned(group.c), group.scale};
    }
    own.a = scaled_matrix_of(group.a, group.m);
    own.b = scaled_matrix_of(turned(group.b), group.n);
    core::Epilogue& epilogue = own.epilogue;
    // A kernel cannot throw, so a size that is negative or too large makes the result NaN.
    const bool is_sound =
        own.a.rows == group.m && own.b.rows == group.n && within_limits(group.k) == group.k;
    epilogue.alpha = is_sound ? epilogue.alpha * group.scale : detail::quiet_nan();
    own.depth = is_sound ? static_cast<int>(group.k) : 0;
    epilogue.d.data = group.c.data;
    epilogue.d.row_stride = group.c.row_stride;
    epilogue.d.col_stride = group.c.col_stride;
    own.moves_vectors = group.c.col_stride == 1 &&
                        is_aligned(nullptr, group.c.row_stride * size_bytes(epilogue.d.element));
  }
};

}  // namespace polygemm::warp
