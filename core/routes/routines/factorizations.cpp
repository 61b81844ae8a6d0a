#include "core/routes/routines/factorizations.hpp"

#include <algorithm>

#include "core/base/overlap.hpp"
#include "core/base/tiling.hpp"
#include "core/routes/routines/symmetric.hpp"
#include "core/routes/routines/triangular.hpp"

namespace polygemm::core {
namespace {

/// More columns than these are halved, which gives the products a long K. Fewer go block by block,
/// which lets the next block be factorised beside an update. Both were tuned on an H200.
constexpr std::int64_t most_cholesky_cols_by_blocks = 8192;
constexpr std::int64_t most_lu_cols_by_blocks = 4096;
constexpr std::int64_t lu_block_cols = 256;

/// The words that a factorisation's steps share: `info`, and then any others. They start as zeros.
class SharedWords {
 public:
  SharedWords(Work& work, std::int64_t others)
      : work_(work), words_(work, {nullptr, Element::f64, 1, 1 + others, 0, 1}) {
    work.clear(words_.matrix());
  }

  [[nodiscard]] FirstFailure failure_at(std::int64_t col) const {
    return {static_cast<std::int64_t*>(words_.matrix().data), col};
  }
  [[nodiscard]] std::uint64_t* others() const {
    return static_cast<std::uint64_t*>(words_.matrix().data) + 1;
  }

  [[nodiscard]] std::int64_t info() const {
    std::int64_t info = 0;
    work_.read(&info, words_.matrix().data, sizeof info);
    return info;
  }

 private:
  Work& work_;
  Scratch words_;
};

class Cholesky {
 public:
  Cholesky(Work& work, const Matrix& a) : work_(work), a_(a), words_(work, 0) {}

  [[nodiscard]] std::int64_t run() const {
    factorise({0, a_.rows});
    return words_.info();
  }

 private:
  /// The square of these columns.
  // NOLINTNEXTLINE(misc-no-recursion): each level has narrower blocks.
  void factorise(Range cols) const {
    if (cols.count > most_cholesky_cols_by_blocks) return by_halves(cols);
    const int width = most_cholesky_side(a_.element);
    const auto block_at = [&](std::int64_t first) {
      return range_between(first, std::min(first + width, cols.end()));
    };
    Range last{cols.first, 0};
    for (Range block = block_at(cols.first); block.count > 0; block = block_at(block.end())) {
      const Range done = range_between(cols.first, block.first);
      const Range below = range_between(block.end(), cols.end());
      const auto factorise_square = [&] {
        update_square(last, block);
        work_.run(CholeskyStep{block_of(a_, block, block), words_.failure_at(block.first)});
      };
      if (done.count == 0 || below.count == 0) {
        factorise_square();
      } else {
        // A block's columns get all their updates at once, in a product with a long K. Only that of
        // its square by the block before must precede the square's factorisation.
        work_.beside(factorise_square, [&] {
          work_.multiply({-1,
                          {block_of(a_, below, done)},
                          Factor{block_of(a_, block, done)}.mirrored(true),
                          1,
                          block_of(a_, below, block)});
          update_square(done, block_at(block.end()));
        });
      }
      solve(block, below);
      last = block;
    }
  }

  // NOLINTNEXTLINE(misc-no-recursion): each level has narrower blocks.
  void by_halves(Range cols) const {
    const Range first{cols.first, round_up(cols.count / 2, 2 * most_triangle_side)};
    const Range second = range_between(first.end(), cols.end());
    factorise(first);
    solve(first, second);
    update_square(first, second);
    factorise(second);
  }

  /// Finishes some rows below a factorised square.
  void solve(Range block, Range rows) const {
    solve_triangular(work_, 1, {{block_of(a_, block, block), true}},
                     transposed(block_of(a_, rows, block)));
  }

  void update_square(Range done, Range square) const {
    if (done.count > 0)
      update_lower(work_,
                   {-1, {block_of(a_, square, done)}, {}, 1, block_of(a_, square, square), true});
  }

  Work& work_;
  Matrix a_;
  SharedWords words_;
};

class Lu {
 public:
  Lu(Work& work, const Matrix& a, const PivotList& pivots)
      : work_(work), a_(a), pivots_(pivots), words_(work, panel_exchange_words(a.rows)) {}

  [[nodiscard]] std::int64_t run() const {
    const Range square{0, std::min(a_.rows, a_.cols)};
    factorise(square);
    update(square, range_between(square.end(), a_.cols));
    return words_.info();
  }

 private:
  /// These columns from the diagonal down. Rows are exchanged only within them.
  // NOLINTNEXTLINE(misc-no-recursion): each level has narrower blocks.
  void factorise(Range cols) const {
    if (cols.count <= lu_block_cols) return by_panels(cols);
    const std::int64_t width = cols.count > most_lu_cols_by_blocks
                                   ? round_up(cols.count / 2, lu_block_cols)
                                   : lu_block_cols;
    const auto block_at = [&](std::int64_t first) {
      return range_between(first, std::min(first + width, cols.end()));
    };
    const auto swap_earlier = [&](Range block) {
      swap_rows(block, range_between(cols.first, block.first));
    };
    Range block = block_at(cols.first);
    factorise(block);
    for (; block.end() < cols.end(); block = block_at(block.end())) {
      const Range next = block_at(block.end());
      const Range rest = range_between(next.end(), cols.end());
      // NOLINTNEXTLINE(misc-no-recursion): each level has narrower blocks.
      const auto advance = [&] {
        update(block, next);
        factorise(next);
      };
      if (rest.count == 0) {
        swap_earlier(block);
        advance();
      } else {
        work_.beside(advance, [&] {
          update(block, rest);
          swap_earlier(block);
        });
      }
    }
    swap_earlier(block);
  }

  void by_panels(Range cols) const {
    const int width = most_panel_cols(a_.element);
    for (std::int64_t first = cols.first; first < cols.end(); first += width) {
      const Range panel = range_between(first, std::min(first + width, cols.end()));
      work_.run(PanelStep{cols_of(a_, cols), first - cols.first, static_cast<int>(panel.count),
                          pivots_, words_.failure_at(first), words_.others()});
      eliminate(panel, range_between(panel.end(), cols.end()));
    }
  }

  void update(Range block, Range later) const {
    swap_rows(block, later);
    eliminate(block, later);
  }

  void swap_rows(Range block, Range cols) const {
    if (cols.count > 0)
      work_.run(SwapRowsStep{cols_of(a_, cols), pivots_, block.first, block.count});
  }

  void eliminate(Range block, Range later) const {
    const Range below = range_between(block.end(), a_.rows);
    const Matrix u = block_of(a_, block, later);
    solve_triangular(work_, 1, {.factor = {block_of(a_, block, block)}, .is_unit = true}, u);
    work_.multiply({-1, {block_of(a_, below, block)}, {u}, 1, block_of(a_, below, later)});
  }

  Work& work_;
  Matrix a_;
  PivotList pivots_;
  SharedWords words_;
};

}  // namespace

std::int64_t factor_by_cholesky(Work& work, const Matrix& a) { return Cholesky(work, a).run(); }

void solve_by_cholesky(Work& work, const Factor& l, const Matrix& b) {
  const TriangularMatrix lower{l};
  solve_triangular(work, 1, lower, b);
  solve_triangular(work, 1, lower.mirrored(true), b);
}

std::int64_t factor_by_lu(Work& work, const Matrix& a, const PivotList& pivots) {
  return Lu(work, a, pivots).run();
}

void solve_by_lu(Work& work, Transpose transpose, const ConstMatrix& a, const PivotList& pivots,
                 const Matrix& b) {
  if (is_empty(b)) return;
  const TriangularMatrix l{.factor = {a}, .is_unit = true};
  const TriangularMatrix u{.factor = {a}, .is_upper = true};
  if (transpose == Transpose::none) {
    work.run(SwapRowsStep{b, pivots, 0, b.rows});
    solve_triangular(work, 1, l, b);
    solve_triangular(work, 1, u, b);
    return;
  }
  solve_triangular(work, 1, u.mirrored(transpose == Transpose::adjoint), b);
  solve_triangular(work, 1, l.mirrored(transpose == Transpose::adjoint), b);
  work.run(SwapRowsStep{b, pivots, 0, b.rows, true});
}

}  // namespace polygemm::core
