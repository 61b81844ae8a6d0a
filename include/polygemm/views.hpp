// Operands made from views: transposed, scaled or quantised. Each keeps its views alive.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>

#include "polygemm/detail/kokkos_adapters.hpp"
#include "polygemm/raw.hpp"

namespace polygemm {

template <class Inner>
struct Transposed {
  Inner inner;
};

template <class Codes, class Scales>
struct Scaled {
  Codes codes;
  Scales scales;
  Format format;
};

/// The result of `quantize`. Rows of codes are padded so that a GPU reads them in place.
template <class MemorySpace>
struct Quantized {
  Kokkos::View<std::uint8_t***, Kokkos::LayoutRight, MemorySpace> codes;  ///< Batch, row, byte.
  Kokkos::View<float***, Kokkos::LayoutRight, MemorySpace> scales;  ///< Batch, row block, K block.
  Format format;
  std::int64_t cols = 0;
};

namespace detail {

template <class Inner>
auto matrix_of(const Transposed<Inner>& view) {
  return transposed(matrix_of(view.inner));
}

template <class MemorySpace>
Matrix codes_of(const Quantized<MemorySpace>& quantized) {
  Matrix codes = matrix_of(quantized.codes);
  const int bytes = size_bytes(quantized.format.element);
  codes.element = quantized.format.element;
  codes.cols = quantized.cols;
  if (bytes > 1) {
    codes.row_stride /= bytes;
    codes.batch_stride /= bytes;
  }
  return codes;
}

template <View V>
Operand operand_of(const V& view) {
  return matrix_of(view);
}

template <class Codes, class Scales>
Operand operand_of(const Scaled<Codes, Scales>& operand) {
  return {matrix_of(operand.codes), operand.format, matrix_of(operand.scales)};
}

template <class MemorySpace>
Operand operand_of(const Quantized<MemorySpace>& operand) {
  return {codes_of(operand), operand.format, matrix_of(operand.scales)};
}

template <class Inner>
Operand operand_of(const Transposed<Inner>& operand) {
  return transposed(operand_of(operand.inner));
}

template <class T>
concept ViewOperand = requires(const T& operand) { detail::operand_of(operand); };

template <class T>
concept ViewMatrix = requires(const T& view) { detail::matrix_of(view); };

}  // namespace detail

/// Swaps rows and columns without moving data.
template <detail::ViewOperand Inner>
Transposed<Inner> transposed(const Inner& operand) {
  return {operand};
}

/// Joins codes and scales made elsewhere. `scales` is laid out as `Operand` describes.
template <detail::View Codes, detail::View Scales>
Scaled<Codes, Scales> scaled(const Codes& codes, const Scales& scales, const Format& format) {
  return {codes, scales, format};
}

/// Rounds `source` to `format`, with K running along its rows: pass the result as A, or its
/// transpose as B.
template <detail::ExecutionSpace Space, detail::ViewOperand Source>
Quantized<typename Space::memory_space> quantize(const Space& space, const Source& source,
                                                 const Format& format) {
  const detail::ProfilingRegion region("polygemm::quantize");
  constexpr std::size_t row_alignment_bytes = 128;
  const Operand operand = detail::operand_of(source);
  const auto batch = static_cast<std::size_t>(operand.values.batch);
  const auto rows = static_cast<std::size_t>(operand.values.rows);
  const auto used_bytes =
      static_cast<std::size_t>(operand.values.cols * size_bytes(format.element));
  const std::size_t row_bytes =
      (used_bytes + row_alignment_bytes - 1) / row_alignment_bytes * row_alignment_bytes;

  Quantized<typename Space::memory_space> result{{}, {}, format, operand.values.cols};
  result.codes = decltype(result.codes)(
      Kokkos::view_alloc(space, "polygemm::codes", Kokkos::WithoutInitializing), batch, rows,
      row_bytes);
  if (format.scaled()) {
    result.scales = decltype(result.scales)(
        Kokkos::view_alloc(space, "polygemm::scales", Kokkos::WithoutInitializing), batch,
        format.block.rows == Block::whole ? 1 : rows, 1);
  }
  quantize(detail::queue_of(space), operand, format, detail::codes_of(result),
           detail::matrix_of(result.scales));
  return result;
}

}  // namespace polygemm
