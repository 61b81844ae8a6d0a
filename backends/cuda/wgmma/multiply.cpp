// Turns a multiply step into tensor maps and a launch.
#include "backends/cuda/wgmma/multiply.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/common/epilogue.hpp"
#include "backends/common/layout.hpp"
#include "backends/cuda/tensor_map.hpp"
#include "backends/cuda/wgmma/arguments.hpp"

namespace polygemm::wgmma {
namespace {

using common::ceil_div;
using common::has_aligned_rows;
using cuda::bits_of;
using cuda::follow;
using cuda::is_batched;
using cuda::is_mn_major;
using cuda::tensor_map;

// Tiles in flight then cover about 2048 x 2048 of D with the widest tile.
constexpr int band_tiles = 16;

const void* kernel_of(const core::KernelRow& kernel) {
  const int n = kernel.tile.n;
  switch (static_cast<Family>(kernel.variant)) {
    case Family::f16: return wgmma::kernel_of<Family::f16>(n);
    case Family::bf16: return wgmma::kernel_of<Family::bf16>(n);
    case Family::tf32: return wgmma::kernel_of<Family::tf32>(n);
    case Family::fp8: return wgmma::kernel_of<Family::fp8>(n);
    case Family::fp8_fast: return wgmma::kernel_of<Family::fp8_fast>(n);
    case Family::int8: return wgmma::kernel_of<Family::int8>(n);
    case Family::fp8_blocks: return wgmma::kernel_of<Family::fp8_blocks>(n);
    case Family::fp8_rows: return wgmma::kernel_of<Family::fp8_rows>(n);
    case Family::bf16_blocks: return wgmma::kernel_of<Family::bf16_blocks>(n);
    case Family::f16_rows: return wgmma::kernel_of<Family::f16_rows>(n);
    case Family::bf16_rows: return wgmma::kernel_of<Family::bf16_rows>(n);
    case Family::f32_parts: return wgmma::kernel_of<Family::f32_parts>(n);
  }
  return nullptr;
}

/// Each of `sharers` blocks loads an equal part of a tile of `tile_rows`.
CUtensorMap operand_map(const ConstMatrix& panel, int tile_rows, int sharers) {
  // wgmma would truncate f32, which is biased. Loading it as TFLOAT32 rounds it first.
  const CUtensorMapDataType type =
      panel.element == Element::f32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : bits_of(panel.element);
  return is_mn_major(panel) ? tensor_map(transposed(panel), type, box_side / sharers)
                            : tensor_map(panel, type, tile_rows / sharers);
}

bool c_is_like_d(const core::Epilogue& epilogue) {
  const ConstMatrix& c = epilogue.c;
  return c.element == epilogue.d.element && (c.cols == 1 || c.col_stride == 1);
}

bool needs_double(const core::Epilogue& epilogue) {
  return epilogue.d.element == Element::f64 || (epilogue.beta != 0 && !c_is_like_d(epilogue)) ||
         !common::factors_fit_f32(epilogue);
}

Store store_of(const core::Epilogue& epilogue) {
  const Matrix& d = epilogue.d;
  // TMA clips a store at 16-byte granularity, and would overwrite the neighbours of a shorter row.
  if (needs_double(epilogue) || !has_aligned_rows(d, tma_alignment_bytes) ||
      d.cols * size_bytes(d.element) % tma_alignment_bytes != 0) {
    return Store::by_lanes;
  }
  // A 16-bit sum would round twice. Validation leaves a C that starts at D no way to differ from
  // it.
  const bool accumulates =
      epilogue.beta == 1 && epilogue.c.data == d.data && size_bytes(d.element) == 4;
  return accumulates ? Store::add_by_tma : Store::by_tma;
}

CUtensorMap output_map(const Matrix& d, Store store) {
  if (store == Store::by_lanes) return {};
  return tensor_map(
      d, d.element == Element::f32 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : bits_of(d.element),
      strip_rows);
}

/// A power of two: slow enough for L2 to keep up, if the tile's K is long enough to allow it.
int k_tiles_per_strip(int k_tiles, const core::Tile& tile, const Matrix& d) {
  constexpr int slowest = 4;
  const int strips = tile.n * size_bytes(d.element) / swizzle_bytes;
  return static_cast<int>(
      std::bit_floor(static_cast<unsigned>(std::clamp(k_tiles / strips, 1, slowest))));
}

Grid grid_of(const core::Tile& tile, const Matrix& d) {
  const std::int64_t rows = ceil_div(d.rows, std::int64_t{tile.m} * tile.cluster_m);
  const std::int64_t cols = ceil_div(d.cols, tile.n);
  const auto count = [](std::int64_t value) { return static_cast<std::uint32_t>(value); };
  return {count(d.batch), count(rows), count(cols),
          count(std::min<std::int64_t>(rows, band_tiles / tile.cluster_m))};
}

}  // namespace

core::Launch bind(const core::KernelRow& kernel, const core::MultiplyStep& step,
                  const cuda::Stream& stream) {
  const core::Tile& tile = kernel.tile;
  const core::Epilogue& epilogue = step.epilogue;
  const bool in_double = needs_double(epilogue);
  const bool reduces = step.moduli.matrices_each > 0;
  const Store store = reduces ? Store::by_tma : store_of(epilogue);
  Matrix stored = epilogue.d;
  if (reduces) stored.cols = common::round_up(stored.cols, tma_alignment_bytes);
  // TMA pads a short last slice with zeros, as it does a short tile.
  const std::int64_t depth = step.slices.count > 1 ? step.slices.depth : step.a.cols;
  const int k_tiles = static_cast<int>(ceil_div(depth * size_bytes(step.a.element), tile_k_bytes));
  const bool c_is_aligned =
      epilogue.beta != 0 && !in_double && has_aligned_rows(epilogue.c, tma_alignment_bytes);
  const bool wraps = epilogue.d.element == Element::i32;
  Arguments arguments{
      .a_map = operand_map(step.a, tile.m, 1),
      .b_map = operand_map(step.b, tile.n, tile.cluster_m),
      .d_map = output_map(stored, store),
      .epilogue = epilogue,
      .grid = grid_of(tile, epilogue.d),
      .cluster_m = tile.cluster_m,
      .k_tiles = k_tiles,
      .k_tiles_per_strip = k_tiles_per_strip(k_tiles, tile, epilogue.d),
      .d_element_bytes = size_bytes(epilogue.d.element),
      .alpha = static_cast<float>(epilogue.alpha),
      .beta = static_cast<float>(epilogue.beta),
      .wrapped_alpha = wraps ? common::wrap_to_32_bits(epilogue.alpha) : 0,
      .wrapped_beta = wraps ? common::wrap_to_32_bits(epilogue.beta) : 0,
      .a_element = step.a.element,
      .b_element = step.b.element,
      .a_is_mn_major = is_mn_major(step.a),
      .b_is_mn_major = is_mn_major(step.b),
      .a_is_batched = is_batched(step.a),
      .b_is_batched = is_batched(step.b),
      .finishes_in_double = in_double,
      .store = store,
      .loads_c = epilogue.beta != 0 && !in_double && store != Store::add_by_tma,
      .c_is_aligned = c_is_aligned,
      .prefetches_c = epilogue.beta != 0 && c_is_like_d(epilogue),
      .a_blocks = step.a_blocks,
      .b_blocks = step.b_blocks,
      .gate = step.gate,
      .moduli = step.moduli,
      .slices = step.slices,
      .last_resort = step.last_resort != nullptr ? *step.last_resort : core::ExactStep{},
  };
  const void* function = kernel_of(kernel);
  cuda::allow_shared_memory(function, shared_bytes, stream.device);
  const std::int64_t clusters =
      std::min<std::int64_t>(arguments.grid.count(), stream.processors / tile.cluster_m);
  const cuda::Geometry geometry{clusters * tile.cluster_m, block_threads, shared_bytes,
                                tile.cluster_m};
  return [=, a = step.a.data, b = step.b.data](const core::MultiplyStep& now) mutable {
    follow(arguments.a_map, std::exchange(a, now.a.data), now.a.data);
    follow(arguments.b_map, std::exchange(b, now.b.data), now.b.data);
    if (store != Store::by_lanes)
      follow(arguments.d_map, arguments.epilogue.d.data, now.epilogue.d.data);
    arguments.epilogue = now.epilogue;
    arguments.a_blocks.data = now.a_blocks.data;
    arguments.b_blocks.data = now.b_blocks.data;
    arguments.alpha = static_cast<float>(now.epilogue.alpha);
    arguments.beta = static_cast<float>(now.epilogue.beta);
    cuda::launch(function, geometry, stream, &arguments);
  };
}

}  // namespace polygemm::wgmma
