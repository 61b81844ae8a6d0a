// Computes the arrays' results without simulating their cycles. A partial sum leaves the bottom of
// an array and enters the top again for the next tile, so it takes its terms in the order of K
// whatever the geometry. That leaves this loop free to tile for the CPU.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "backends/common/host/finish.hpp"
#include "backends/common/host/vectors.hpp"
#include "backends/systolic/multiply.hpp"
#include "core/base/threads.hpp"
#include "core/base/tiling.hpp"

namespace polygemm::systolic {
namespace {

using core::ceil_div;
using core::round_up;

// A strip's sums are six rows of two vectors, which fills the registers of AVX2.
constexpr std::int64_t strip_rows = 6;
constexpr int usual_vector_bytes = 32;
constexpr int wide_vector_bytes = 64;

int vector_bytes() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl")) return wide_vector_bytes;
#endif
  return usual_vector_bytes;
}

/// `a` is rows x depth. `b` is in strips of depth x `strip_cols`, which stay put as the rows pass.
template <class Real>
struct Panels {
  std::int64_t strip_cols;
  std::int64_t a_leading;
  std::int64_t sums_leading;
  std::vector<Real> a;
  std::vector<Real> b;
  std::vector<Real> sums;
};

template <int VectorBytes, class Real>
POLYGEMM_HD void accumulate_strip(const Real* a, std::int64_t a_leading, const Real* b,
                                  std::int64_t depth, Real* sums, std::int64_t sums_leading) {
  constexpr int width = VectorBytes / sizeof(Real);
  using Vector [[gnu::vector_size(VectorBytes)]] = Real;
  constexpr int count = 2 * strip_rows;
  Vector held[count];
  const auto place_of = [&](int index) {
    return sums + index / 2 * sums_leading + index % 2 * width;
  };
#pragma GCC unroll 12
  for (int index = 0; index < count; ++index)
    std::memcpy(&held[index], place_of(index), VectorBytes);
  for (std::int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 12
    for (int index = 0; index < count; ++index) {
      const Real factor = a[index / 2 * a_leading + k];
      Vector weights;
      std::memcpy(&weights, b + (2 * k + index % 2) * width, VectorBytes);
      Vector next;
#pragma GCC unroll 8
      for (int lane = 0; lane < width; ++lane)
        next[lane] = std::fma(factor, weights[lane], held[index][lane]);
      held[index] = next;
    }
  }
#pragma GCC unroll 12
  for (int index = 0; index < count; ++index)
    std::memcpy(place_of(index), &held[index], VectorBytes);
}

/// Rows and columns past the edge are summed too, and then dropped.
template <class Real>
POLYGEMM_HD void accumulate_strips(Panels<Real>& panels, const host::Window& tile,
                                   std::int64_t depth) {
  for (std::int64_t col = 0; col < tile.cols; col += panels.strip_cols) {
    for (std::int64_t row = 0; row < tile.rows; row += strip_rows) {
      const Real* const a = &panels.a[row * panels.a_leading];
      const Real* const b = &panels.b[col * depth];
      Real* const sums = &panels.sums[row * panels.sums_leading + col];
      if (panels.strip_cols * sizeof(Real) == 2 * std::size_t{wide_vector_bytes}) {
        accumulate_strip<wide_vector_bytes>(a, panels.a_leading, b, depth, sums,
                                            panels.sums_leading);
      } else {
        accumulate_strip<usual_vector_bytes>(a, panels.a_leading, b, depth, sums,
                                             panels.sums_leading);
      }
    }
  }
}

POLYGEMM_VECTORIZED void accumulate(Panels<float>& panels, const host::Window& tile,
                                    std::int64_t depth) {
  accumulate_strips(panels, tile, depth);
}
POLYGEMM_VECTORIZED void accumulate(Panels<double>& panels, const host::Window& tile,
                                    std::int64_t depth) {
  accumulate_strips(panels, tile, depth);
}

template <class Real>
void multiply_as(const core::MultiplyStep& step, const Queue& queue) {
  constexpr std::int64_t most_rows = 264;
  constexpr std::int64_t most_cols = 512;
  constexpr std::int64_t most_depth = 1024 / sizeof(Real);
  constexpr std::int64_t band_rows = 4;
  const auto strip_cols = static_cast<std::int64_t>(2 * (vector_bytes() / sizeof(Real)));
  const Matrix& d = step.epilogue.d;
  const host::Reader a = host::Reader::of_a(step);
  const host::Reader b = host::Reader::of_b(step);
  const auto rows = round_up(ceil_div(d.rows, ceil_div(d.rows, most_rows)), strip_rows);
  const auto cols = round_up(ceil_div(d.cols, ceil_div(d.cols, most_cols)), strip_cols);
  const core::TileGrid<std::int64_t> grid{d.batch, ceil_div(d.rows, rows), ceil_div(d.cols, cols),
                                          band_rows};
  const auto make_panels = [&] {
    // The padding keeps the rows of a strip out of one set of the cache.
    const std::int64_t a_leading = std::min(step.a.cols, most_depth) + strip_cols;
    const std::int64_t sums_leading = cols + strip_cols;
    return Panels<Real>{strip_cols,
                        a_leading,
                        sums_leading,
                        std::vector<Real>(rows * a_leading),
                        std::vector<Real>(cols * a_leading),
                        std::vector<Real>(rows * sums_leading)};
  };
  core::parallel_for(
      queue, grid.count(), make_panels, [&](Panels<Real>& panels, std::int64_t index) {
        const auto [batch, down, across] = grid.at(index);
        const host::Window tile{{batch, down * rows, across * cols},
                                std::min(rows, d.rows - down * rows),
                                std::min(cols, d.cols - across * cols)};
        std::ranges::fill(panels.sums, 0);
        for (std::int64_t k = 0; k < step.a.cols; k += most_depth) {
          const std::int64_t depth = std::min(most_depth, step.a.cols - k);
          a.read({{batch, tile.corner.row, k}, tile.rows, depth}, panels.a.data(), panels.a_leading,
                 1);
          for (std::int64_t col = 0; col < tile.cols; col += strip_cols) {
            b.read(
                {{batch, tile.corner.col + col, k}, std::min(strip_cols, tile.cols - col), depth},
                &panels.b[col * depth], 1, strip_cols);
          }
          accumulate(panels, tile, depth);
        }
        host::finish(step.epilogue, tile, panels.sums.data(), panels.sums_leading);
      });
}

}  // namespace

void multiply_functionally(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                           const Queue& queue) {
  if (arithmetic_for(kernel, step).accumulator == Element::f32)
    return multiply_as<float>(step, queue);
  multiply_as<double>(step, queue);
}

}  // namespace polygemm::systolic
