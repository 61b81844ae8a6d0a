// How the strided kernels lay out their tiles in shared memory. The planner needs the sizes, and
// the launcher the pitches.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/base/tiling.hpp"
#include "core/steps/portable/access.hpp"
#include "core/steps/strided_shape.hpp"
#include "polygemm/matrix.hpp"

namespace polygemm::core {

/// Whether a kernel for these elements can keep to a `StoredHalf`.
POLYGEMM_HD constexpr bool takes_triangles(const StridedShape& shape, Element first,
                                           Element second) {
  return shape.loop == StridedLoop::fitted && !shape.takes_lists && first == second &&
         size_bytes(first) > 2;
}

/// An operand is rows x K. It is copied along whichever axis has the shorter stride.
inline bool is_k_major(const ConstMatrix& operand) {
  return operand.rows == 1 || (operand.cols > 1 && operand.col_stride <= operand.row_stride);
}

/// The least odd multiple of `unit` that is at least `length`.
constexpr int odd_multiple(int length, int unit) { return (ceil_div(length, unit) | 1) * unit; }

/// Where the elements of a tile of one operand lie in shared memory, in bytes.
struct StagedTile {
  int row_pitch;
  int k_pitch;
  int bytes;
};

/// The most bytes by which a chunk can start before a line of 16-bit elements, or end after it.
inline constexpr int most_overhang = chunk_bytes - 2;

/// The least pitch from `least` on that equals the stride modulo a chunk.
constexpr int least_congruent(int least, std::int64_t stride_bytes) {
  return least + static_cast<int>((stride_bytes - least) & (chunk_bytes - 1));
}

/// No copy is both asynchronous and as narrow as 16 bits. So such lines are copied in the aligned
/// chunks that cover them, and each has the same offset in its chunk here as in global memory. The
/// pitch must then equal their stride modulo 16. Of the least such pitches, this is the first that
/// puts the reads of `lines` lines, `width` bytes each, on different banks.
constexpr int congruent_pitch(int length_bytes, std::int64_t stride_bytes, int lines, int width) {
  constexpr int all_banks = 128;
  const int first = least_congruent(length_bytes + most_overhang, stride_bytes);
  for (int pitch = first; pitch < first + 4 * chunk_bytes; pitch += chunk_bytes) {
    int nearest = all_banks;
    for (int line = 1; line < lines; ++line) {
      const int offset = line * pitch % all_banks;
      nearest = std::min({nearest, offset, all_banks - offset});
    }
    if (nearest >= width + (stride_bytes % chunk_bytes == 0 ? 0 : 2)) return pitch;
  }
  return first;
}

/// The fitted loop keeps the operand's own orientation. An instruction's lanes read eight rows by
/// four terms at once, and the padding puts those on different banks.
inline StagedTile fitted_tile(const ConstMatrix& operand, int rows, int terms) {
  const int bytes = size_bytes(operand.element);
  const bool k_major = is_k_major(operand);
  const int pitch =
      bytes == 2 ? (k_major ? congruent_pitch(2 * terms, 2 * operand.row_stride, 8, 2 * 4)
                            : congruent_pitch(2 * rows, 2 * operand.col_stride, 4, 2 * 8))
                 : (k_major ? odd_multiple(terms, 4) : odd_multiple(rows, 32 / bytes)) * bytes;
  const int all = (k_major ? rows : terms) * pitch;
  return {k_major ? pitch : bytes, k_major ? bytes : pitch,
          bytes == 2 ? round_up(all + most_overhang, chunk_bytes) : all};
}

/// With 16-bit elements, each multiplying warp passes its sums through shared memory, one column of
/// atoms at a time. These are the bytes of one column of sums there, and of all warps' columns.
POLYGEMM_HD constexpr int turned_column_bytes(const StridedShape& shape) {
  return (shape.rows + 4) * int{sizeof(float)};
}
POLYGEMM_HD constexpr int turning_bytes(const StridedShape& shape, Element element) {
  return size_bytes(element) == 2 ? multiplying_warps * shape.atom_cols * turned_column_bytes(shape)
                                  : 0;
}

/// Whether the operand's elements lie side by side along its batch, in lines that do not all start
/// on a chunk.
inline bool has_shifted_lines(const ConstMatrix& operand) {
  const std::int64_t strides =
      (operand.rows > 1 ? operand.row_stride : 0) | (operand.cols > 1 ? operand.col_stride : 0);
  return operand.batch_stride == 1 && strides * size_bytes(operand.element) % chunk_bytes != 0;
}

/// In the interleaved loop, each row and term has a line with one element of every matrix. Shifted
/// lines are copied as `congruent_pitch` says.
inline StagedTile interleaved_tile(const ConstMatrix& operand, int rows, int terms, int matrices) {
  const int bytes = size_bytes(operand.element);
  int row_pitch = matrices * bytes;
  int k_pitch = rows * row_pitch;
  if (has_shifted_lines(operand)) {
    row_pitch = least_congruent(row_pitch + chunk_bytes - bytes, operand.row_stride * bytes);
    k_pitch = least_congruent(rows * row_pitch, operand.col_stride * bytes);
  }
  return {row_pitch, k_pitch, round_up(terms * k_pitch + chunk_bytes - bytes, chunk_bytes)};
}

/// One matrix of each of A, B and D in the tiny loop. The sums take the place of the operands.
struct TinyTiles {
  StagedTile a;
  StagedTile b;
  StagedTile d;

  [[nodiscard]] int bytes_for(int matrices) const {
    return greater(round_up(matrices * a.bytes, 16) + matrices * b.bytes, matrices * d.bytes);
  }
};

/// Rows are made contiguous, so that a thread reads its own in one load. `sums` is the element of
/// the accumulators' parts.
inline TinyTiles tiny_tiles(const StridedShape& shape, Element element, Element sums, int rows,
                            int cols, int terms) {
  const auto tile = [](int bytes, int together, int length, int lines) {
    const int pitch = odd_multiple(length, together) * bytes;
    return StagedTile{bytes, pitch, (lines | 1) * pitch};
  };
  const int bytes = size_bytes(element);
  return {tile(bytes, shape.rows, rows, terms), tile(bytes, shape.cols, cols, terms),
          tile(size_bytes(sums) * (is_complex(element) ? 2 : 1), shape.rows, rows, cols)};
}

}  // namespace polygemm::core
