// Turns a multiply step into tensor maps and a launch.
#include "backends/cuda/wgmma/multiply.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "backends/common/epilogue.hpp"
#include "backends/common/layout.hpp"
#include "backends/cuda/wgmma/arguments.hpp"
#include "core/text.hpp"

namespace polygemm::wgmma {
namespace {

using common::ceil_div;
using common::has_aligned_rows;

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
  }
  return nullptr;
}

bool is_batched(const ConstMatrix& matrix) { return matrix.batch > 1 && matrix.batch_stride != 0; }

CUtensorMapDataType bits_of(Element element) {
  switch (size_bytes(element)) {
    case 1: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT32;
  }
}

/// Boxes are one swizzle wide and `box_rows` high. `matrix` must have aligned rows.
CUtensorMap tensor_map(const ConstMatrix& matrix, CUtensorMapDataType type, int box_rows) {
  const int bytes = size_bytes(matrix.element);
  const auto count = [](std::int64_t value) { return static_cast<cuuint64_t>(value); };
  const std::array extents{count(matrix.cols), count(matrix.rows),
                           count(is_batched(matrix) ? matrix.batch : 1)};
  // An axis of one element never uses its stride, but the driver still checks it.
  const std::array strides_bytes{
      count(matrix.rows > 1 ? matrix.row_stride * bytes : tma_alignment_bytes),
      count(is_batched(matrix) ? matrix.batch_stride * bytes : tma_alignment_bytes)};
  const std::array<cuuint32_t, 3> box{static_cast<cuuint32_t>(swizzle_bytes / bytes),
                                      static_cast<cuuint32_t>(box_rows), 1};
  const std::array<cuuint32_t, 3> element_strides{1, 1, 1};
  CUtensorMap map;
  cuda::check(cuda::driver().encode_tensor_map(
                  &map, type, 3, const_cast<void*>(matrix.data), extents.data(),
                  strides_bytes.data(), box.data(), element_strides.data(),
                  CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                  CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
              "describing a matrix to the copy engine");
  return map;
}

bool is_mn_major(const ConstMatrix& panel) { return !has_aligned_rows(panel, tma_alignment_bytes); }

/// Each of `sharers` blocks loads an equal part of a tile of `tile_rows`.
CUtensorMap operand_map(const ConstMatrix& panel, int tile_rows, int sharers) {
  // wgmma would truncate f32, which is biased. Loading it as TFLOAT32 rounds it first.
  const CUtensorMapDataType type =
      panel.element == Element::f32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : bits_of(panel.element);
  return is_mn_major(panel) ? tensor_map(transposed(panel), type, box_side / sharers)
                            : tensor_map(panel, type, tile_rows / sharers);
}

bool needs_double(const core::Epilogue& epilogue) {
  const auto fits_f32 = [](double factor) {
    return factor == 0 || std::isnormal(static_cast<float>(factor));
  };
  const Element c = epilogue.c.element;
  const Element d = epilogue.d.element;
  const bool c_is_unusual = c == Element::f64 || (c == Element::i32 && d != c) ||
                            epilogue.c.col_stride > 1 ||
                            (epilogue.c.col_stride == 0 && epilogue.c.cols > 1);
  return d == Element::f64 || (epilogue.beta != 0 && c_is_unusual) || !fits_f32(epilogue.alpha) ||
         !fits_f32(epilogue.beta);
}

/// TMA clips a store at 16-byte granularity, so it would overwrite the neighbours of a shorter row.
bool can_store_by_tma(const Matrix& d) {
  return has_aligned_rows(d, tma_alignment_bytes) &&
         d.cols * size_bytes(d.element) % tma_alignment_bytes == 0;
}

Grid grid_of(const core::Tile& tile, const Matrix& d) {
  const std::int64_t rows = ceil_div(d.rows, std::int64_t{tile.m} * tile.cluster_m);
  const std::int64_t cols = ceil_div(d.cols, tile.n);
  if (d.batch * rows * cols > std::numeric_limits<std::int32_t>::max()) {
    core::refuse("D has more than 2^31 tiles; split the batch");
  }
  const auto count = [](std::int64_t value) { return static_cast<std::uint32_t>(value); };
  return {count(d.batch), count(rows), count(cols),
          count(std::min<std::int64_t>(rows, band_tiles / tile.cluster_m))};
}

void allow_shared_memory(const void* function, int device) {
  thread_local std::set<std::pair<const void*, int>> allowed;
  if (allowed.contains({function, device})) return;
  const cuda::OutsideCapture outside_capture;
  cuda::check(
      cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
      "reserving shared memory");
  allowed.emplace(function, device);
}

}  // namespace

void multiply(const core::KernelRow& kernel, const core::MultiplyStep& step,
              const cuda::Stream& stream) {
  const core::Tile& tile = kernel.tile;
  const core::Epilogue& epilogue = step.epilogue;
  const bool in_double = needs_double(epilogue);
  const bool stores_by_tma = !in_double && can_store_by_tma(epilogue.d);
  const bool wraps = epilogue.d.element == Element::i32;
  const Arguments arguments{
      .a_map = operand_map(step.a, tile.m, 1),
      .b_map = operand_map(step.b, tile.n, tile.cluster_m),
      .d_map = stores_by_tma ? tensor_map(epilogue.d, bits_of(epilogue.d.element), strip_rows)
                             : CUtensorMap{},
      .epilogue = epilogue,
      .grid = grid_of(tile, epilogue.d),
      .cluster_m = tile.cluster_m,
      .k_tiles = static_cast<int>(ceil_div(step.a.cols, tile.k)),
      .c_element_bytes = size_bytes(epilogue.c.element),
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
      .stores_by_tma = stores_by_tma,
      .c_is_aligned = epilogue.beta != 0 && has_aligned_rows(epilogue.c, tma_alignment_bytes),
  };
  const void* function = kernel_of(kernel);
  allow_shared_memory(function, stream.device);
  const std::int64_t clusters =
      std::min<std::int64_t>(arguments.grid.count(), stream.processors / tile.cluster_m);
  cuda::launch(function, {clusters * tile.cluster_m, block_threads, shared_bytes, tile.cluster_m},
               stream, &arguments);
}

}  // namespace polygemm::wgmma
