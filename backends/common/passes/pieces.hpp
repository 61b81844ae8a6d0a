// Cuts the lines (rows, or columns) of a batch of matrices into pieces, one for a warp at a time.
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "core/base/tiling.hpp"
#include "core/steps/portable/access.hpp"

namespace polygemm::common {

inline constexpr int pass_threads = 256;

struct Piece {
  std::int64_t batch;
  std::int64_t line;
  std::int64_t first;
  int length;
  bool down_columns;

  [[nodiscard]] POLYGEMM_HD Position at(int offset) const {
    return down_columns ? Position{batch, first + offset, line}
                        : Position{batch, line, first + offset};
  }
};

struct Pieces {
  Pieces() = default;
  Pieces(const ConstMatrix& matrix, bool down, int piece_elements)
      : lines(down ? matrix.cols : matrix.rows),
        line_length(down ? matrix.rows : matrix.cols),
        per_line(ceil_div(line_length, piece_elements)),
        count(matrix.batch * lines * per_line),
        piece_length(piece_elements),
        down_columns(down) {}

  [[nodiscard]] POLYGEMM_HD Piece at(std::int64_t index) const {
    const std::int64_t line = index / per_line;
    const std::int64_t first = index % per_line * piece_length;
    return {line / lines, line % lines, first,
            static_cast<int>(lesser(line_length - first, piece_length)), down_columns};
  }

  std::int64_t lines = 0;
  std::int64_t line_length = 0;
  std::int64_t per_line = 0;
  std::int64_t count = 0;
  int piece_length = 0;
  bool down_columns = false;
};

}  // namespace polygemm::common
