// Operands made from views: transposed, scaled or quantised. Each keeps its views alive.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "polygemm/detail/kokkos_adapters.hpp"
#include "polygemm/raw.hpp"

namespace polygemm {

template <class Inner>
struct Transposed {
  Inner inner;
};

template <class Inner>
struct Conjugated {
  Inner inner;
};

namespace detail {
struct NoTensorScale {};
template <class T, class MemorySpace>
using DenseBatch = Kokkos::View<T***, Kokkos::LayoutRight, MemorySpace>;
}  // namespace detail

template <class Codes, class Scales, class TensorScale = detail::NoTensorScale>
struct Scaled {
  Codes codes;
  Scales scales;
  Format format;
  TensorScale tensor_scale{};
};

/// The result of `quantize`. Whichever axis K was in the source, it runs along the rows of these
/// views, and rows of bytes are padded so that a GPU reads them in place.
template <class MemorySpace>
struct Quantized {
  detail::DenseBatch<std::uint8_t, MemorySpace>
      codes;  ///< Batch, row, byte. In a sparse format, only those that are kept.
  Kokkos::View<float***, Kokkos::LayoutStride, MemorySpace>
      scales;  ///< Batch, row block, K block. Empty unless they are FP32.
  detail::DenseBatch<std::uint8_t, MemorySpace> scale_codes;  ///< The same for scales of one byte.
  detail::DenseBatch<float, MemorySpace> tensor_scales;
  Format format;
  std::int64_t depth = 0;
  KAxis k_axis = KAxis::along_rows;
  Rotation rotation;
  detail::DenseBatch<std::uint8_t, MemorySpace>
      positions{};  ///< Of the kept codes, in a sparse format.
};

/// A copy of an operand with its residues, as `prepare` makes it. The copy is out of reach, so the
/// two always agree.
template <class MemorySpace>
class Prepared {
 public:
  Prepared() = default;
  /// `operand` lies in `memory`, which is kept alive.
  Prepared(const Operand& operand, Kokkos::View<std::uint8_t*, MemorySpace> memory)
      : operand_(operand), memory_(std::move(memory)) {}

  [[nodiscard]] const Operand& operand() const { return operand_; }

 private:
  Operand operand_;
  Kokkos::View<std::uint8_t*, MemorySpace> memory_;
};

namespace detail {

/// A view, however often it is transposed.
template <class T>
inline constexpr bool is_bare = View<T>;
template <class Inner>
inline constexpr bool is_bare<Transposed<Inner>> = is_bare<Inner>;

// Constrained, because overloads try it on a transposed operand that has a format.
template <class Inner>
  requires is_bare<Inner>
auto matrix_of(const Transposed<Inner>& view) {
  return transposed(matrix_of(view.inner));
}

template <View V>
Operand operand_of(const V& view) {
  return matrix_of(view);
}

/// Bytes stand for packed elements, which lie along the view's contiguous axis.
template <class Void>
BasicMatrix<Void> unpacked(BasicMatrix<Void> bytes, Element element, bool down_columns) {
  const int bits = size_bits(element);
  std::int64_t& length = down_columns ? bytes.rows : bytes.cols;
  std::int64_t& step = down_columns ? bytes.row_stride : bytes.col_stride;
  std::int64_t& leading = down_columns ? bytes.col_stride : bytes.row_stride;
  if ((length > 1 && step != 1) || 8 * leading % bits != 0 || 8 * bytes.batch_stride % bits != 0) {
    throw Error(ErrorCode::invalid_argument,
                "a view of packed codes must have contiguous rows or columns, each with a whole "
                "number of elements");
  }
  bytes.element = element;
  step = 1;
  length = 8 * length / bits;
  leading = 8 * leading / bits;
  bytes.batch_stride = 8 * bytes.batch_stride / bits;
  return bytes;
}

template <class Codes, class Scales, class TensorScale>
Operand operand_of(const Scaled<Codes, Scales, TensorScale>& operand) {
  Operand result{matrix_of(operand.codes), operand.format, matrix_of(operand.scales)};
  if (result.values.element == Element::u8 && size_bytes(operand.format.element) == 0) {
    const bool is_left = std::is_same_v<typename Codes::array_layout, Kokkos::LayoutLeft>;
    result.values =
        unpacked(result.values, operand.format.element,
                 is_left || (result.values.col_stride > 1 && result.values.row_stride == 1));
  }
  if constexpr (View<TensorScale>) result.tensor_scale = matrix_of(operand.tensor_scale);
  return result;
}

template <class MemorySpace>
MutableOperand mutable_operand_of(const Quantized<MemorySpace>& operand) {
  const Format& format = operand.format;
  MutableOperand panel{unpacked(matrix_of(operand.codes), format.element, false),
                       format,
                       format.scale == ScaleEncoding::f32 ? matrix_of(operand.scales)
                                                          : matrix_of(operand.scale_codes),
                       matrix_of(operand.tensor_scales),
                       KAxis::along_rows,
                       operand.rotation};
  if (format.sparse()) {
    panel.compressed = {panel.values, matrix_of(operand.positions)};
    panel.compressed.kept.cols = (operand.depth + 3) / 4 * 2;
    panel.compressed.positions.cols = (operand.depth + 7) / 8;
    panel.values.data = nullptr;
  }
  panel.values.cols = operand.depth;
  if (format.block.depth != Block::whole)
    panel.scales.cols = (operand.depth + format.block.depth - 1) / format.block.depth;
  return operand.k_axis == KAxis::down_columns ? transposed(panel) : panel;
}

template <class MemorySpace>
Operand operand_of(const Quantized<MemorySpace>& operand) {
  return mutable_operand_of(operand);
}

template <class MemorySpace>
Operand operand_of(const Prepared<MemorySpace>& prepared) {
  return prepared.operand();
}

template <class Inner>
Operand operand_of(const Conjugated<Inner>& operand);

template <class Inner>
Operand operand_of(const Transposed<Inner>& operand) {
  return transposed(operand_of(operand.inner));
}

template <class Inner>
Operand operand_of(const Conjugated<Inner>& operand) {
  return conjugated(operand_of(operand.inner));
}

template <class T>
concept ViewOperand = requires(const T& operand) { detail::operand_of(operand); };

template <class T>
concept ViewMatrix = requires(const T& view) { detail::matrix_of(view); };

template <ViewMatrix V>
auto batch_of(const V& view) {
  return matrix_of(view);
}
template <class Void>
BasicBatch<Void> batch_of(const BasicBatch<Void>& listed) {
  return listed;
}

template <class T>
concept ViewBatch = requires(const T& batch) { detail::batch_of(batch); };

template <class A, class B, class C>
concept WithAList = ViewBatch<A> && ViewBatch<B> && ViewBatch<C> &&
                    !(ViewMatrix<A> && ViewMatrix<B> && ViewMatrix<C>);

}  // namespace detail

/// From a contiguous view of rank 1 whose values are `Group`s.
template <detail::View List>
Groups groups(const List& list, const TypicalSize& typical = {}) {
  static_assert(static_cast<int>(List::rank) == 1, "a list of groups is a view of rank 1");
  if (!list.span_is_contiguous())
    throw Error(ErrorCode::invalid_argument, "the view of groups has gaps; copy it to a dense one");
  return groups(list.data(), static_cast<std::int64_t>(list.extent(0)), typical);
}

/// Swaps rows and columns without moving data.
template <detail::ViewOperand Inner>
KOKKOS_INLINE_FUNCTION Transposed<Inner> transposed(const Inner& operand) {
  return {operand};
}

/// Negates the imaginary parts without moving data. A real operand stays as it is.
template <detail::ViewOperand Inner>
Conjugated<Inner> conjugated(const Inner& operand) {
  return {operand};
}

/// The conjugate transpose.
template <detail::ViewOperand Inner>
Conjugated<Transposed<Inner>> adjoint(const Inner& operand) {
  return {{operand}};
}

/// Joins codes and scales made elsewhere. `scales` is laid out as `Operand` describes. Elements
/// narrower than a byte come in a view of `std::uint8_t`, packed along its contiguous axis.
template <detail::View Codes, detail::View Scales>
Scaled<Codes, Scales> scaled(const Codes& codes, const Scales& scales, const Format& format) {
  return {codes, scales, format};
}

template <detail::View Codes, detail::View Scales, detail::View TensorScale>
Scaled<Codes, Scales, TensorScale> scaled(const Codes& codes, const Scales& scales,
                                          const TensorScale& tensor_scale, const Format& format) {
  return {codes, scales, format, tensor_scale};
}

}  // namespace polygemm
