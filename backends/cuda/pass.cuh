// What the one-pass kernels share: their launch, and a walk over a matrix in pieces of its lines.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/common/access.hpp"
#include "backends/common/tiling.hpp"
#include "backends/cuda/launch.cuh"
#include "backends/cuda/runtime.hpp"

namespace polygemm::cuda {

inline constexpr int pass_threads = 256;
inline constexpr int lanes = 32;
inline constexpr int pass_warps = pass_threads / lanes;

/// The kernel must loop over its work, because the grid is capped.
template <class Argument>
void launch_pass(void (*kernel)(Argument), std::int64_t wanted_blocks, const Stream& stream,
                 const Argument& argument) {
  constexpr std::int64_t most_blocks = 1 << 20;
  launch(reinterpret_cast<const void*>(kernel),
         {std::min(wanted_blocks, most_blocks), pass_threads}, stream, &argument);
}

/// Cuts the lines (rows, or columns) of a batch of matrices into pieces, one for a warp at a time.
struct Pieces {
  struct Piece {
    std::int64_t batch;
    std::int64_t line;
    std::int64_t first;
    int length;
    bool down_columns;

    [[nodiscard]] __device__ common::Position at(int offset) const {
      return down_columns ? common::Position{batch, first + offset, line}
                          : common::Position{batch, line, first + offset};
    }
  };

  Pieces(const ConstMatrix& matrix, bool down, int piece_elements)
      : lines(down ? matrix.cols : matrix.rows),
        line_length(down ? matrix.rows : matrix.cols),
        per_line(common::ceil_div(line_length, piece_elements)),
        count(matrix.batch * lines * per_line),
        piece_length(piece_elements),
        down_columns(down) {}

  [[nodiscard]] std::int64_t blocks() const { return common::ceil_div(count, pass_warps); }

  template <class Body>
  __device__ __forceinline__ void for_each(const Body& body) const {
    const std::int64_t stride = std::int64_t{gridDim.x} * pass_warps;
    for (std::int64_t index = std::int64_t{blockIdx.x} * pass_warps + threadIdx.x / lanes;
         index < count; index += stride) {
      const std::int64_t line = index / per_line;
      const std::int64_t first = index % per_line * piece_length;
      const std::int64_t left = line_length - first;
      body(Piece{line / lines, line % lines, first,
                 static_cast<int>(left < piece_length ? left : piece_length), down_columns});
    }
  }

  std::int64_t lines;
  std::int64_t line_length;
  std::int64_t per_line;
  std::int64_t count;
  int piece_length;
  bool down_columns;
};

/// Overwriting a run-time element with the constant that it is known to equal lets the compiler
/// fold the shared codec into a few instructions, so the usual cases need no code of their own.
template <Element E>
struct Fixed {
  static __device__ __forceinline__ void fix(Element& element) { element = E; }
};
struct AnyElement {
  static __device__ __forceinline__ void fix(Element& /*element*/) {}
};

__device__ __forceinline__ int lane() { return static_cast<int>(threadIdx.x) % lanes; }

}  // namespace polygemm::cuda
