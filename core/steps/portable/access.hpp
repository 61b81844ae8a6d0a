// Element access to untyped strided matrices, on host and device.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/steps/multiply.hpp"
#include "polygemm/detail/codec.hpp"

namespace polygemm::core {

struct Position {
  std::int64_t batch;
  std::int64_t row;
  std::int64_t col;
};

template <class Void>
POLYGEMM_HD std::int64_t offset_of(const BasicMatrix<Void>& matrix, Position at) {
  return at.batch * matrix.batch_stride + at.row * matrix.row_stride + at.col * matrix.col_stride;
}

/// The widest load or store that one GPU thread can make.
inline constexpr int chunk_bytes = 16;

template <int Bytes>
using CodeOfSize =
    std::conditional_t<Bytes <= 2, std::conditional_t<Bytes == 1, std::uint8_t, std::uint16_t>,
                       std::conditional_t<Bytes == 4, std::uint32_t, std::uint64_t>>;

// Kernels access global memory only through the functions below, so that an emulator can check
// every access.
#ifdef POLYGEMM_WATCH_MEMORY
void watch_access(const void* address, int bytes, bool writes);
#else
POLYGEMM_HD void watch_access(const void* /*address*/, int /*bytes*/, bool /*writes*/) {}
#endif

template <class T>
POLYGEMM_HD T load_global(const void* data, std::int64_t index) {
  const T* const place = static_cast<const T*>(data) + index;
  watch_access(static_cast<const void*>(place), sizeof(T), false);
  return *place;
}

/// An entry of an array of pointers.
template <class Pointee>
POLYGEMM_HD Pointee* load_pointer(const void* const* list, std::int64_t index) {
  return load_global<Pointee*>(static_cast<const void*>(list), index);
}

template <class T>
POLYGEMM_HD void store_global(void* data, std::int64_t index, const T& value) {
  watch_access(static_cast<T*>(data) + index, sizeof(T), true);
  static_cast<T*>(data)[index] = value;
}

/// For an integer that several threads may store at once, all with one value.
template <class T>
POLYGEMM_HD void store_agreed(void* data, std::int64_t index, T value) {
#if defined(__CUDACC__) || defined(__HIPCC__)
  store_global(data, index, value);
#else
  watch_access(static_cast<T*>(data) + index, sizeof(T), true);
  __atomic_store_n(static_cast<T*>(data) + index, value, __ATOMIC_RELAXED);
#endif
}

POLYGEMM_HD std::uint64_t load_code(const void* data, int bytes, std::int64_t offset) {
  switch (bytes) {
    case 1: return load_global<std::uint8_t>(data, offset);
    case 2: return load_global<std::uint16_t>(data, offset);
    case 4: return load_global<std::uint32_t>(data, offset);
    default: return load_global<std::uint64_t>(data, offset);
  }
}

POLYGEMM_HD void store_code(void* data, int bytes, std::int64_t offset, std::uint64_t code) {
  switch (bytes) {
    case 1: return store_global(data, offset, static_cast<std::uint8_t>(code));
    case 2: return store_global(data, offset, static_cast<std::uint16_t>(code));
    case 4: return store_global(data, offset, static_cast<std::uint32_t>(code));
    default: return store_global(data, offset, code);
  }
}

POLYGEMM_HD double load(const ConstMatrix& matrix, Position at) {
  return detail::decode(matrix.element,
                        load_code(matrix.data, size_bytes(matrix.element), offset_of(matrix, at)));
}

/// Like `load`, for a matrix whose elements may be narrower than a byte.
POLYGEMM_HD double load_packed(const ConstMatrix& matrix, Position at) {
  const int bits = size_bits(matrix.element);
  std::uint64_t code = 0;
  if (bits >= 8) {
    code = load_code(matrix.data, bits / 8, offset_of(matrix, at));
  } else {
    const std::int64_t first = offset_of(matrix, at) * bits;
    const auto shift = static_cast<int>(first & 7);
    code = load_global<std::uint8_t>(matrix.data, first >> 3);
    if (shift + bits > 8) code |= load_global<std::uint8_t>(matrix.data, (first >> 3) + 1) << 8;
    code = code >> shift & ((1U << bits) - 1);
  }
  return detail::decode(matrix.element, code);
}

POLYGEMM_HD void store(const Matrix& matrix, Position at, double value) {
  store_code(matrix.data, size_bytes(matrix.element), offset_of(matrix, at),
             detail::encode(matrix.element, value));
}

POLYGEMM_HD float scale_of(const RowScales& scales, std::int64_t batch, std::int64_t row) {
  if (scales.data == nullptr) return 1;
  return load_global<float>(scales.data, batch * scales.batch_stride + row * scales.row_stride);
}

POLYGEMM_HD bool holds(const Predicate& predicate) {
  if (predicate.word == nullptr) return true;
  const std::uint64_t level = load_global<std::uint64_t>(predicate.word, 0) - predicate.token;
  return (level < Predicate::levels ? level : 0) == predicate.level;
}

}  // namespace polygemm::core
