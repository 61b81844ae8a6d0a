// A BLAS multiplies by its factors as complex numbers even where they are real, so an infinity in
// one part of a sum, or of C, makes the other part NaN. It is therefore asked only for the sums of
// a block, and the epilogue is applied here. Sums that are not finite are made again by a real
// GEMM, which also serves wherever the BLAS has no complex one that can read the operands.
#include "backends/cpu/complex_product.hpp"

#include <algorithm>
#include <atomic>
#include <complex>
#include <optional>

#include "backends/common/host/finish.hpp"
#include "backends/cpu/blocks.hpp"
#include "backends/cpu/complex_update.hpp"
#include "backends/cpu/panel_memory.hpp"
#include "backends/cpu/special_values.hpp"
#include "backends/cpu/vector_product.hpp"

namespace polygemm::cpu {
namespace {

template <class Real>
class ComplexProduct {
 public:
  ComplexProduct(const Blas& blas, const core::MultiplyStep& step)
      : blas_(blas),
        step_(step),
        a_(readable(step.a, step.conjugates_a)),
        b_(readable(step.b, step.conjugates_b)),
        k_(step.a.cols),
        tries_vectors_(suits_vectors<Number>(blas, step.epilogue.d, k_, serial_complex_terms)) {
    const core::Epilogue& epilogue = step.epilogue;
    const Matrix& d = epilogue.d;
    // The real GEMM counts both parts in its leading dimension.
    if (epilogue.beta == 0 && epilogue.beta_imaginary == 0 && d.row_stride <= largest_int / 2 &&
        d.cols <= largest_int / 2)
      d_leading_ = leading_of<Number>(d);
    needs_finish_ = !d_leading_ || epilogue.alpha != 1 || epilogue.alpha_imaginary != 0;
    // A block's sums are read again, so they should still be in cache.
    const std::int64_t side = tries_vectors_ ? longest_vector : block_side(512);
    blocks_ = {even_part(d.rows, side), even_part(d.cols, side),
               even_part(k_, tries_vectors_ ? longest_vector : largest_int),
               tries_vectors_ ? serial_vector_terms : serial_complex_terms};
    tile_rows_ = std::min(blocks_.rows, tile_side);
    tile_cols_ = std::min(blocks_.cols, tile_side);
    tile_depth_ = std::min(k_, tile_side);
  }

  void run(const Queue& queue) const {
    if (a_ && b_ && update_in_place(blas_, step_, *a_, *b_, queue)) return;
    const std::int64_t numbers = tile_numbers() + (d_leading_ ? 0 : blocks_.rows * blocks_.cols);
    for_each_block(
        blas_, queue, step_.epilogue.d, k_, blocks_,
        [&] { return PanelMemory(numbers * sizeof(Number)); },
        [this](const Queue& threads, const PanelMemory& memory, const host::Window& block) {
          multiply_block(threads, reinterpret_cast<Number*>(memory.data()), block);
        });
  }

 private:
  using Number = std::complex<Real>;

  struct Sums {
    Number* data;
    int leading;

    [[nodiscard]] Number* row(std::int64_t index) const { return data + index * leading; }
  };

  static constexpr std::int64_t tile_side = 256;

  static std::optional<BlasMatrix<Number>> readable(const ConstMatrix& matrix, bool conjugates) {
    auto result = in_place<Number>(matrix);
    if (result) result->is_conjugated = conjugates;
    return result;
  }

  [[nodiscard]] std::int64_t tile_numbers() const {
    return (tile_rows_ + 2 * tile_cols_) * tile_depth_;
  }

  /// `panels` has room for the tiles of the real GEMM, and then for the sums unless D holds them.
  void multiply_block(const Queue& queue, Number* panels, const host::Window& block) const {
    const Matrix& d = step_.epilogue.d;
    const Sums sums =
        d_leading_
            ? Sums{static_cast<Number*>(d.data) + core::offset_of(d, block.corner), *d_leading_}
            : Sums{panels + tile_numbers(), static_cast<int>(block.cols)};
    if (!sum_in_place(block, sums) || !has_finite_sums(queue, block, sums))
      sum_as_reals(block, panels, sums);
    if (!needs_finish_) return;
    in_bands(queue, block, [&](const host::Window& band, std::int64_t first) {
      host::finish(step_.epilogue, band, sums.row(first), sums.leading);
    });
  }

  /// Returns whether the BLAS could.
  [[nodiscard]] bool sum_in_place(const host::Window& block, const Sums& sums) const {
    if (!a_ || !b_) return false;
    const auto [batch, row, col] = block.corner;
    const auto m = static_cast<int>(block.rows);
    const auto n = static_cast<int>(block.cols);
    for (std::int64_t k = 0; k < k_; k += blocks_.depth) {
      const auto depth = static_cast<int>(std::min(blocks_.depth, k_ - k));
      BlasMatrix<Number> a = *a_;
      BlasMatrix<Number> b = b_->transposed();
      a.data += core::offset_of(step_.a, {batch, row, k});
      b.data += core::offset_of(step_.b, {batch, col, k});
      if (tries_vectors_ &&
          multiply_by_vector(blas_, m, n, depth, a, b, k > 0, sums.data, sums.leading))
        continue;
      if (!blas_.has_gemm<Number>() || !blas_.can_read(a) || !blas_.can_read(b)) return false;
      blas_.gemm<Number>(m, n, depth, 1, a, b, k == 0 ? 0 : 1, sums.data, sums.leading);
    }
    return true;
  }

  static bool has_finite_sums(const Queue& queue, const host::Window& block, const Sums& sums) {
    std::atomic<bool> is_finite = true;
    in_bands(queue, block, [&](const host::Window& band, std::int64_t first) {
      const std::int64_t together = sums.leading == band.cols ? band.rows : 1;
      for (std::int64_t row = 0; row < band.rows; row += together) {
        if (!are_finite(parts_of(sums.row(first + row), together * band.cols))) is_finite = false;
      }
    });
    return is_finite;
  }

  /// A row of A is read as its pairs (re, im), and a column of B becomes the two columns (re, -im)
  /// and (im, re).
  void sum_as_reals(const host::Window& block, Number* panels, const Sums& sums) const {
    const auto [batch, first_row, first_col] = block.corner;
    Number* const a = panels;
    Number* const b = panels + tile_rows_ * tile_depth_;
    const auto reals = [](Number* numbers) { return reinterpret_cast<Real*>(numbers); };
    for (std::int64_t col = 0; col < block.cols; col += tile_cols_) {
      const auto n = static_cast<int>(std::min(tile_cols_, block.cols - col));
      for (std::int64_t k = 0; k < k_; k += tile_depth_) {
        const auto depth = static_cast<int>(std::min(tile_depth_, k_ - k));
        read(step_.b, step_.conjugates_b, {{batch, first_col + col, k}, n, depth},
             [&](std::int64_t line, std::int64_t term, Number z) {
               b[2 * line * depth + term] = std::conj(z);
               b[(2 * line + 1) * depth + term] = {z.imag(), z.real()};
             });
        for (std::int64_t row = 0; row < block.rows; row += tile_rows_) {
          const auto m = static_cast<int>(std::min(tile_rows_, block.rows - row));
          read(step_.a, step_.conjugates_a, {{batch, first_row + row, k}, m, depth},
               [&](std::int64_t line, std::int64_t term, Number z) { a[line * depth + term] = z; });
          blas_.gemm<Real>(m, 2 * n, 2 * depth, 1, {reals(a), 2 * depth, false},
                           {reals(b), 2 * depth, true}, k == 0 ? 0 : 1, reals(sums.row(row) + col),
                           2 * sums.leading);
        }
      }
    }
  }

  template <class Take>
  static void read(const ConstMatrix& matrix, bool conjugates, const host::Window& window,
                   const Take& take) {
    const Number* const first =
        static_cast<const Number*>(matrix.data) + core::offset_of(matrix, window.corner);
    for (std::int64_t line = 0; line < window.rows; ++line) {
      for (std::int64_t term = 0; term < window.cols; ++term) {
        const Number z = first[line * matrix.row_stride + term * matrix.col_stride];
        take(line, term, conjugates ? std::conj(z) : z);
      }
    }
  }

  const Blas& blas_;
  const core::MultiplyStep& step_;
  std::optional<BlasMatrix<Number>> a_;  ///< Both are rows x K.
  std::optional<BlasMatrix<Number>> b_;
  std::int64_t k_;
  bool tries_vectors_;
  std::optional<int> d_leading_;  ///< Set if the sums go straight to D.
  bool needs_finish_;
  Blocks blocks_;
  std::int64_t tile_rows_;  ///< The extents of a real GEMM, in complex numbers.
  std::int64_t tile_cols_;
  std::int64_t tile_depth_;
};

}  // namespace

void multiply_complex(const Blas& blas, const core::MultiplyStep& step, const Queue& queue) {
  if (step.a.element == Element::c64) return ComplexProduct<double>(blas, step).run(queue);
  ComplexProduct<float>(blas, step).run(queue);
}

}  // namespace polygemm::cpu
