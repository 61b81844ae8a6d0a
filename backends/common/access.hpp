// Element access to untyped strided matrices, on host and device.
#pragma once

#include <cstdint>

#include "core/steps.hpp"
#include "polygemm/detail/codec.hpp"

namespace polygemm::common {

struct Position {
  std::int64_t batch;
  std::int64_t row;
  std::int64_t col;
};

template <class Void>
POLYGEMM_HD std::int64_t offset_of(const BasicMatrix<Void>& matrix, Position at) {
  return at.batch * matrix.batch_stride + at.row * matrix.row_stride + at.col * matrix.col_stride;
}

POLYGEMM_HD std::uint64_t load_code(const void* data, int bytes, std::int64_t offset) {
  switch (bytes) {
    case 1: return static_cast<const std::uint8_t*>(data)[offset];
    case 2: return static_cast<const std::uint16_t*>(data)[offset];
    case 4: return static_cast<const std::uint32_t*>(data)[offset];
    default: return static_cast<const std::uint64_t*>(data)[offset];
  }
}

POLYGEMM_HD void store_code(void* data, int bytes, std::int64_t offset, std::uint64_t code) {
  switch (bytes) {
    case 1: static_cast<std::uint8_t*>(data)[offset] = static_cast<std::uint8_t>(code); break;
    case 2: static_cast<std::uint16_t*>(data)[offset] = static_cast<std::uint16_t>(code); break;
    case 4: static_cast<std::uint32_t*>(data)[offset] = static_cast<std::uint32_t>(code); break;
    default: static_cast<std::uint64_t*>(data)[offset] = code;
  }
}

POLYGEMM_HD double load(const ConstMatrix& matrix, Position at) {
  return detail::decode(matrix.element,
                        load_code(matrix.data, size_bytes(matrix.element), offset_of(matrix, at)));
}

POLYGEMM_HD void store(const Matrix& matrix, Position at, double value) {
  store_code(matrix.data, size_bytes(matrix.element), offset_of(matrix, at),
             detail::encode(matrix.element, value));
}

POLYGEMM_HD float scale_of(const core::RowScales& scales, std::int64_t batch, std::int64_t row) {
  if (scales.data == nullptr) return 1;
  return scales.data[batch * scales.batch_stride + row * scales.row_stride];
}

}  // namespace polygemm::common
