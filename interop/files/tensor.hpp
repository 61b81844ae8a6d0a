// A dense array in host memory, as a file holds it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interop/files/bad_input.hpp"
#include "polygemm/raw.hpp"

namespace polygemm::inline files {

using Extents = std::vector<std::int64_t>;

struct Tensor {
  Element element;
  Extents shape;
  bool column_major = false;
  std::vector<std::byte> bytes{};
  std::int64_t row_padding = 0;  ///< Packed elements that bring each row to whole bytes.

  /// The rank must be 2, or 3 for a batch.
  [[nodiscard]] Matrix matrix() {
    const std::int64_t batch = shape.size() == 3 ? shape[0] : 1;
    const std::int64_t rows = shape[shape.size() - 2];
    const std::int64_t cols = shape.back();
    if (column_major) return {bytes.data(), element, rows, cols, batch, batch * rows, batch, 1};
    const std::int64_t leading = cols + row_padding;
    return {bytes.data(), element, rows, cols, leading, 1, batch, rows * leading};
  }
};

/// Values with whatever gives them their meaning.
struct StoredOperand {
  Tensor values;
  Format format{values.element};
  std::optional<Tensor> scales{};
  std::optional<Tensor> tensor_scale{};
  KAxis k_axis = KAxis::by_role;
  Rotation rotation{};
  std::string name = "weight";  ///< In a checkpoint.
  bool is_vector = false;       ///< The file has rank 1, and the values are one row.

  [[nodiscard]] MutableOperand operand() {
    return {values.matrix(),
            format,
            scales ? scales->matrix() : Matrix{},
            tensor_scale ? tensor_scale->matrix() : Matrix{},
            k_axis,
            rotation};
  }
};

/// The elements that must follow `cols` packed ones for a row to end with a byte.
inline std::int64_t row_padding_of(Element element, std::int64_t cols) {
  std::int64_t padding = 0;
  while ((cols + padding) * size_bits(element) % 8 != 0) ++padding;
  return padding;
}

/// Fails for a shape so large that its strides could overflow, even if it is empty.
inline std::size_t bytes_of(const Extents& shape, int element_bytes, std::string_view owner) {
  double reach = element_bytes;
  std::size_t bytes = element_bytes;
  for (const std::int64_t extent : shape) {
    reach *= extent == 0 ? 1 : static_cast<double>(extent);
    if (extent < 0 || reach > 0x1p52)
      bad_input("'{}' has an impossible shape, with the extent {}", owner, extent);
    bytes *= static_cast<std::size_t>(extent);
  }
  return bytes;
}

/// Zeroed host memory in `format`, of the source's rank.
inline StoredOperand storage_for(const ConstMatrix& source, bool is_batch, const Format& format,
                                 const std::string& path) {
  const auto tensor_like = [&](const Matrix& layout) {
    Tensor tensor{layout.element, {layout.rows, layout.cols}};
    if (is_batch) tensor.shape.insert(tensor.shape.begin(), layout.batch);
    tensor.row_padding = row_padding_of(layout.element, layout.cols);
    const Extents padded{layout.batch, layout.rows, layout.cols + tensor.row_padding};
    tensor.bytes.resize(bytes_of(padded, size_bits(layout.element), path) / 8);
    return tensor;
  };
  const MutableOperand layout = preferred_layout(format, source.rows, source.cols, source.batch);
  StoredOperand result{tensor_like(layout.values), format};
  if (format.scaled()) result.scales = tensor_like(layout.scales);
  if (format.tensor_scale) result.tensor_scale = tensor_like(layout.tensor_scale);
  return result;
}

/// The same numbers in `element`, which must hold them.
inline Tensor widened(const Tensor& tensor, Element element) {
  const auto count = static_cast<std::int64_t>(bytes_of(tensor.shape, 1, ""));
  Tensor result{element, tensor.shape, tensor.column_major,
                std::vector<std::byte>(count * size_bytes(element))};
  dequantize(Queue::host(), ConstMatrix{tensor.bytes.data(), tensor.element, 1, count, 0, 1},
             {result.bytes.data(), element, 1, count, 0, 1});
  return result;
}

inline void require_matrix(const Tensor& tensor, std::string_view owner) {
  if (tensor.shape.size() == 2 || tensor.shape.size() == 3) return;
  bad_input("'{}' has rank {}; a matrix has rank 2, and a batch of them rank 3", owner,
            tensor.shape.size());
}

}  // namespace polygemm::inline files
