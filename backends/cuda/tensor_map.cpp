#include "backends/cuda/tensor_map.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/cuda/runtime.hpp"
#include "backends/cuda/wgmma/table.hpp"
#include "core/base/layout.hpp"
#include "core/base/tiling.hpp"

namespace polygemm::cuda {
namespace {

CUtensorMapDataType spreading([[maybe_unused]] Element element) {
#if CUDA_VERSION >= 12080
  return element == Element::e2m1 ? CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B
                                  : CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B;
#else
  fail_as_not_built();
#endif
}

/// Drivers set this bit of a map even for a matrix under 128 KiB, and Blackwell may then read past
/// its end. NVIDIA's release notes for 595.71.05 say to clear it. Hopper ignores it.
constexpr std::uint64_t reading_ahead_bit = std::uint64_t{1} << 21;
constexpr std::int64_t least_bytes_to_read_ahead = 128 << 10;

}  // namespace

bool is_batched(const ConstMatrix& matrix) { return matrix.batch > 1 && matrix.batch_stride != 0; }

CUtensorMapDataType bits_of(Element element) {
  switch (size_bytes(element)) {
    case 1: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4: return CU_TENSOR_MAP_DATA_TYPE_UINT32;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT64;
  }
}

CUtensorMap tensor_map(const ConstMatrix& matrix, CUtensorMapDataType type, int box_rows,
                       int box_bytes) {
  const int bits = size_bits(matrix.element);
  const auto count = [](std::int64_t value) { return static_cast<cuuint64_t>(value); };
  const std::array extents{count(matrix.cols), count(matrix.rows),
                           count(is_batched(matrix) ? matrix.batch : 1)};
  // An axis of one element never uses its stride, but the driver still checks it.
  const std::array strides_bytes{
      count(matrix.rows > 1 ? matrix.row_stride * bits / 8 : core::spread_alignment_bytes),
      count(is_batched(matrix) ? matrix.batch_stride * bits / 8 : core::spread_alignment_bytes)};
  const std::array<cuuint32_t, 3> box{static_cast<cuuint32_t>(box_bytes / std::max(bits / 8, 1)),
                                      static_cast<cuuint32_t>(box_rows), 1};
  const std::array<cuuint32_t, 3> element_strides{1, 1, 1};
  const CUtensorMapSwizzle swizzle = box_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : box_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                       : CU_TENSOR_MAP_SWIZZLE_NONE;
  CUtensorMap map;
  check(driver().encode_tensor_map(
            &map, type, 3, const_cast<void*>(matrix.data), extents.data(), strides_bytes.data(),
            box.data(), element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
            CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describing a matrix to the copy engine");
  if (span_bytes(matrix) < least_bytes_to_read_ahead) map.opaque[1] &= ~reading_ahead_bit;
  return map;
}

OperandMaps operand_maps(const ConstMatrix& operand, CUtensorMapDataType type, int box_rows,
                         int box_bytes) {
  const CUtensorMap whole = tensor_map(operand, type, box_rows, box_bytes);
  const auto edge_rows = static_cast<int>(operand.rows % box_rows);
  return {whole, edge_rows == 0 ? whole : tensor_map(operand, type, edge_rows, box_bytes),
          static_cast<int>(operand.rows) - edge_rows};
}

CUtensorMap operand_map(const ConstMatrix& operand, const core::Feed& feed, int box_rows) {
  if (feed.rounds_f32 && operand.element == Element::f32)
    return tensor_map(operand, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, box_rows);
  if (size_bytes(operand.element) > 0)
    return tensor_map(operand, bits_of(operand.element), box_rows);
  if (!feed.spreads_codes)
    return tensor_map(core::as_rows_of_bytes(operand), bits_of(Element::u8), box_rows);
  // A pack has padded any shorter row with zeros.
  ConstMatrix in_runs = operand;
  in_runs.cols = core::round_up(operand.cols, core::spread_terms);
  return tensor_map(in_runs, spreading(operand.element), box_rows);
}

void follow(CUtensorMap& map, const void* from, const void* to) {
  if (from == to) return;
  const std::uint64_t allowed = map.opaque[1] | ~reading_ahead_bit;
  check(driver().move_tensor_map(&map, const_cast<void*>(to)),
        "describing a matrix to the copy engine");
  map.opaque[1] &= allowed;
}

void follow(OperandMaps& maps, const void* from, const void* to) {
  follow(maps.whole, from, to);
  follow(maps.edge, from, to);
}

bool is_mn_major(const ConstMatrix& operand) {
  return !core::has_aligned_rows(operand, wgmma::tma_alignment_bytes);
}

}  // namespace polygemm::cuda
