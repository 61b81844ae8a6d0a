// Vectorised element codecs for runs of numbers. They give the same bits as those in
// `detail/codec.hpp`, which are the reference.
#pragma once

#include <cstdint>
#include <span>

#include "core/steps/portable/access.hpp"

namespace polygemm::host {

/// Consecutive elements of a matrix, from `first` along its row or down its column.
struct Run {
  core::Position first;
  bool goes_down = false;

  [[nodiscard]] Run operator+(std::int64_t offset) const {
    Run later = *this;
    (goes_down ? later.first.row : later.first.col) += offset;
    return later;
  }
};

/// Longer runs are taken in pieces of this many, which fit the stack.
inline constexpr int piece_length = 512;

void decode(const ConstMatrix& matrix, Run run, std::span<float> values);
void decode(const ConstMatrix& matrix, Run run, std::span<double> values);

/// The scale of each element of the run.
void decode(const core::BlockScales& scales, Run run, std::span<float> values);
void decode(const core::BlockScales& scales, Run run, std::span<double> values);

inline core::BlockScales as_blocks(const core::RowScales& scales) {
  const Block block{scales.row_stride == 0 ? Block::whole : 1, Block::whole};
  return {scales.data, scales.row_stride, 0, scales.batch_stride, block, ScaleEncoding::f32};
}

/// Replaces each value with the one that `element` would store.
void round(Element element, bool saturates, std::span<double> values);

/// Stores the values along a row of a floating-point output. It may overwrite `values`.
void encode(std::span<double> values, const Matrix& matrix, core::Position first);

}  // namespace polygemm::host
