// Reads numbers of any format, one at a time and in double.
#pragma once

#include <cstdint>

#include "core/base/tiling.hpp"
#include "core/steps/arguments.hpp"
#include "core/steps/portable/access.hpp"
#include "polygemm/detail/scale_codec.hpp"

namespace polygemm::core {

POLYGEMM_HD std::int64_t block_of(std::int64_t index, std::int32_t extent) {
  return extent == Block::whole ? 0 : index / extent;
}

/// A block that spans the whole axis exists even if the axis is empty.
POLYGEMM_HD std::int64_t blocks_along(std::int64_t length, std::int32_t extent) {
  return extent == Block::whole ? 1 : ceil_div(length, extent);
}

POLYGEMM_HD int scale_size_bytes(ScaleEncoding encoding) {
  return encoding == ScaleEncoding::f32 ? 4 : 1;
}

/// `at` counts blocks.
POLYGEMM_HD std::int64_t offset_of(const BlockScales& scales, Position at) {
  return at.batch * scales.batch_stride + at.row * scales.row_stride + at.col * scales.col_stride;
}

POLYGEMM_HD Position block_at(const BlockScales& scales, Position at) {
  return {at.batch, block_of(at.row, scales.block.rows), block_of(at.col, scales.block.depth)};
}

POLYGEMM_HD std::uint32_t scale_code(const BlockScales& scales, std::int64_t offset) {
  return scales.encoding == ScaleEncoding::f32 ? load_global<std::uint32_t>(scales.data, offset)
                                               : load_global<std::uint8_t>(scales.data, offset);
}

POLYGEMM_HD double scale_value(const BlockScales& scales, std::uint32_t code) {
  return detail::decode_scale(scales.encoding, code) * detail::power_of_two(scales.exponent_offset);
}

/// The scale of the element at `at`.
POLYGEMM_HD double scale_of(const BlockScales& scales, Position at) {
  if (scales.data == nullptr) return 1;
  return scale_value(scales, scale_code(scales, offset_of(scales, block_at(scales, at))));
}

/// SplitMix64's finaliser, over its own sequence: the bits depend on nothing but the arguments.
POLYGEMM_HD std::uint64_t random_bits(std::uint64_t seed, std::uint64_t index) {
  std::uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/// The size of the rotation that column `col` belongs to. A remainder of K is rotated in groups of
/// falling powers of two, so that the rotation preserves the product for any K.
POLYGEMM_HD int rotated_together(std::int32_t size, std::int64_t col, std::int64_t cols) {
  int count = greater(size, 1);
  while ((col | (count - 1)) >= cols) count /= 2;
  return count;
}

/// Whether the rotation's matrix is negative where it takes column `from` to column `to`.
POLYGEMM_HD bool is_negated(std::uint64_t seed, std::int64_t from, std::int64_t to, int count) {
  auto shared = static_cast<std::uint32_t>(from & to & (count - 1));
  for (int distance = 8; distance > 0; distance /= 2) shared ^= shared >> distance;
  return ((shared ^ random_bits(seed, from / 64) >> from % 64) & 1) != 0;
}

POLYGEMM_HD double value_of(const Source& source, Position at) {
  const ScaledMatrix& matrix = source.matrix;
  const bool rotates = source.rotation.size > 0;
  const int count =
      rotates ? rotated_together(source.rotation.size, at.col, matrix.values.cols) : 1;
  Position term{at.batch, at.row, at.col & -std::int64_t{count}};
  double sum = -0.0;
  for (int index = 0; index < count; ++index, ++term.col) {
    const double element = load_packed(matrix.values, term);
    const bool negated =
        rotates && is_negated(source.rotation.seed, source.rotates_back ? at.col : term.col,
                              source.rotates_back ? term.col : at.col, count);
    // The FMA is explicit, because only some compilers would fuse this.
    sum = fma(negated ? -element : element, scale_of(source.blocks, term), sum);
  }
  if (rotates) sum /= sqrt(static_cast<double>(count));
  return sum * scale_of(matrix.scales, at.batch, at.row);
}

inline bool is_plain(const Source& source) {
  return source.blocks.data == nullptr && source.rotation.size == 0;
}

/// Element `index` of `matrix`, counted along its rows.
template <class Void>
POLYGEMM_HD Position position_in(const BasicMatrix<Void>& matrix, std::int64_t index) {
  const std::int64_t line = index / matrix.cols;
  return {line / matrix.rows, line % matrix.rows, index % matrix.cols};
}

template <class Void>
POLYGEMM_HD std::int64_t count_of(const BasicMatrix<Void>& matrix) {
  return matrix.batch * matrix.rows * matrix.cols;
}

}  // namespace polygemm::core
