// Takes D in blocks that suit the BLAS, and decides whose threads work on them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

#include "backends/common/host/reader.hpp"
#include "backends/cpu/blas.hpp"
#include "backends/cpu/blas_environment.hpp"
#include "core/base/threads.hpp"
#include "core/base/tiling.hpp"
#include "core/steps/portable/epilogue.hpp"
#include "polygemm/raw.hpp"

namespace polygemm::cpu {

inline constexpr std::int64_t largest_int = std::numeric_limits<int>::max();
/// OpenBLAS gives a real or a complex GEMM of up to this many terms only one thread.
inline constexpr std::int64_t serial_real_terms = 1 << 18;
inline constexpr std::int64_t serial_complex_terms = 1 << 15;

/// The leading dimension of the matrix, if the BLAS can take it as row-major `Number`s.
template <class Number>
std::optional<int> leading_of(const ConstMatrix& matrix) {
  const std::int64_t leading = matrix.rows == 1 ? matrix.cols : matrix.row_stride;
  if (matrix.element != element_of<Number> || (matrix.cols > 1 && matrix.col_stride != 1) ||
      leading < matrix.cols || leading > largest_int) {
    return {};
  }
  return static_cast<int>(leading);
}

/// The matrix, if the BLAS can read it where it lies.
template <class Number>
std::optional<BlasMatrix<Number>> in_place(const ConstMatrix& matrix) {
  const auto* const data = static_cast<const Number*>(matrix.data);
  if (const auto leading = leading_of<Number>(matrix)) return {{data, *leading, false}};
  if (const auto leading = leading_of<Number>(transposed(matrix))) return {{data, *leading, true}};
  return {};
}

/// A BLAS applies alpha to each part of a sum, where a tiny one would let them all underflow, and a
/// large one overflow parts that cancel.
inline bool blas_can_finish(const core::Epilogue& epilogue) {
  constexpr double least_alpha = 0x1p-6;
  return epilogue.a_scales.data == nullptr && epilogue.b_scales.data == nullptr &&
         epilogue.alpha_imaginary == 0 && epilogue.beta_imaginary == 0 &&
         core::factors_fit_f32(epilogue) && std::abs(epilogue.alpha) >= least_alpha &&
         std::abs(epilogue.alpha) <= 1 &&
         (epilogue.beta == 0 || epilogue.c.data == epilogue.d.data);
}

/// The size of equal parts of `extent`, with as few parts as `most` allows.
inline std::int64_t even_part(std::int64_t extent, std::int64_t most) {
  constexpr std::int64_t multiple = 64;
  return std::min({extent, most,
                   core::round_up(core::ceil_div(extent, core::ceil_div(extent, most)), multiple)});
}

/// Blocks grow with the threads, each of which brings a cache and needs a share of every call.
inline std::int64_t block_side(double side_per_thread) {
  return static_cast<std::int64_t>(side_per_thread *
                                   std::sqrt(std::clamp(core::plain_threads(), 4, 16)));
}

/// Calls `body` for bands of the window's rows, over the queue's threads.
template <class Body>
void in_bands(const Queue& queue, const host::Window& window, const Body& body) {
  constexpr std::int64_t elements_per_task = 1 << 16;
  if (window.rows == 1 || window.rows * window.cols <= elements_per_task) return body(window, 0);
  const std::int64_t band = core::ceil_div(elements_per_task, window.cols);
  core::parallel_for(queue, core::ceil_div(window.rows, band), [&](std::int64_t index) {
    host::Window part = window;
    part.corner.row += index * band;
    part.rows = std::min(band, window.rows - index * band);
    body(part, index * band);
  });
}

struct Blocks {
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t depth;         ///< The terms of K in one call of the BLAS.
  std::int64_t serial_terms;  ///< The BLAS gives a product of up to this many only one thread.
};

/// Calls `multiply(threads, panels, block)` for each block of `d`, where `panels` is from
/// `make_panels`. Products that the BLAS would not spread over its own threads run side by side.
template <class MakePanels, class Multiply>
void for_each_block(const Blas& blas, const Queue& queue, const Matrix& d, std::int64_t k,
                    const Blocks& blocks, const MakePanels& make_panels, const Multiply& multiply) {
  const core::TileGrid<std::int64_t> grid{d.batch, core::ceil_div(d.rows, blocks.rows),
                                          core::ceil_div(d.cols, blocks.cols), 1};
  const auto multiply_some = [&](const Queue& threads, const auto& panels, std::int64_t first,
                                 std::int64_t count) {
    for (std::int64_t index = first; index < std::min(first + count, grid.count()); ++index) {
      const auto [batch, row, col] = grid.at(index);
      multiply(threads, panels,
               host::Window{{batch, row * blocks.rows, col * blocks.cols},
                            std::min(blocks.rows, d.rows - row * blocks.rows),
                            std::min(blocks.cols, d.cols - col * blocks.cols)});
    }
  };
  if (d.rows * d.cols > blocks.serial_terms / k) {
    const BlasEnvironment environment(blas);
    const bool has_threads = queue.parallel_for.run != nullptr;
    return multiply_some(has_threads ? queue : Queue::host(blas.threads()), make_panels(), 0,
                         grid.count());
  }
  const std::int64_t per_task =
      16 * blocks.serial_terms / std::max(d.rows * d.cols * k, blocks.serial_terms / 16);
  const Queue serial =
      Queue::host({[](const void*, std::int64_t count, ParallelFor::Body body, const void* state) {
        for (std::int64_t index = 0; index < count; ++index) body(state, index);
      }});
  core::parallel_for(queue, core::ceil_div(grid.count(), per_task), make_panels,
                     [&](const auto& panels, std::int64_t task) {
                       multiply_some(serial, panels, task * per_task, per_task);
                     });
}

}  // namespace polygemm::cpu
