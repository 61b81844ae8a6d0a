// A dense array in host memory, as a file holds it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "cli/bad_input.hpp"
#include "polygemm/matrix.hpp"

namespace polygemm::cli {

struct Tensor {
  Element element;
  std::vector<std::int64_t> shape;
  bool column_major = false;
  std::vector<std::byte> bytes{};

  /// The rank must be 2, or 3 for a batch.
  [[nodiscard]] Matrix matrix() {
    const std::int64_t batch = shape.size() == 3 ? shape[0] : 1;
    const std::int64_t rows = shape[shape.size() - 2];
    const std::int64_t cols = shape.back();
    if (column_major) return {bytes.data(), element, rows, cols, batch, batch * rows, batch, 1};
    return {bytes.data(), element, rows, cols, cols, 1, batch, rows * cols};
  }
};

/// Values with their scales, if any: one per matrix, or one per row or column.
struct StoredOperand {
  Tensor values;
  std::optional<Tensor> scales{};

  [[nodiscard]] Operand operand() {
    if (!scales) return values.matrix();
    const Matrix factors = scales->matrix();
    const Format plain{values.element};
    return {values.matrix(),
            factors.rows * factors.cols == 1 ? plain.per_tensor() : plain.per_row(), factors};
  }
};

/// Fails for a shape so large that its strides could overflow, even if it is empty.
inline std::size_t bytes_of(const std::vector<std::int64_t>& shape, int element_bytes,
                            std::string_view owner) {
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

inline void require_matrix(const Tensor& tensor, std::string_view owner) {
  if (tensor.shape.size() == 2 || tensor.shape.size() == 3) return;
  bad_input("'{}' has rank {}; a matrix has rank 2, and a batch of them rank 3", owner,
            tensor.shape.size());
}

}  // namespace polygemm::cli
