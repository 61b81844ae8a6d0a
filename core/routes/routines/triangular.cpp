#include "core/routes/routines/triangular.hpp"

#include <utility>

#include "core/base/overlap.hpp"
#include "core/base/tiling.hpp"
#include "core/operands/scales.hpp"

namespace polygemm::core {
namespace {

TriangleStep step_of(Scalar alpha, const TriangularMatrix& a, const Matrix& b, bool solves) {
  return {a.factor.matrix, b, alpha, solves, a.is_upper, a.is_unit, a.factor.is_conjugated};
}

/// The rows that a solve finds first, and the others. The cut is at a multiple of `leaf`.
std::pair<Range, Range> early_and_late(Range rows, bool is_upper, std::int64_t leaf) {
  const Range top{rows.first, round_up(ceil_div(rows.count, 2), leaf)};
  const Range bottom = range_between(top.end(), rows.end());
  return is_upper ? std::pair{bottom, top} : std::pair{top, bottom};
}

/// A triangle cut in two. The rows of `late` depend on those of `early`, through `between`.
struct Halves {
  struct Half {
    TriangularMatrix a;
    Matrix b;
  };

  Half early;
  Half late;
  Factor between;

  Halves(const TriangularMatrix& a, const Matrix& b) {
    const auto [first, second] = early_and_late({0, b.rows}, a.is_upper, most_triangle_side);
    const auto block = [&](Range rows, Range cols) {
      return a.factor.with(block_of(a.factor.matrix, rows, cols));
    };
    early = {{block(first, first), a.is_upper, a.is_unit}, rows_of(b, first)};
    late = {{block(second, second), a.is_upper, a.is_unit}, rows_of(b, second)};
    between = block(second, first);
  }
};

// NOLINTNEXTLINE(misc-no-recursion): each level halves the triangle.
void multiply_in_place(Work& work, Scalar alpha, const TriangularMatrix& a, const Matrix& b) {
  if (b.rows <= most_triangle_side) return work.run(step_of(alpha, a, b, false));
  const auto [early, late, between] = Halves(a, b);
  multiply_in_place(work, alpha, late.a, late.b);
  work.multiply({alpha, between, {early.b}, 1, late.b});
  multiply_in_place(work, alpha, early.a, early.b);
}

/// With a copy of B, no block waits for another, so those of one size go together.
void multiply_from_copy(Work& work, Scalar alpha, const TriangularMatrix& a, const Matrix& b) {
  const Scratch copy(work, aligned_like(b, b.element));
  work.run(CombineStep{b, copy.matrix()});
  const auto blocks_of = [&](const Stairs& stairs) {
    return a.factor.with(stairs.blocks_of(a.factor.matrix));
  };
  for_each_diagonal(b.rows, most_triangle_side, [&](const Stairs& stairs) {
    work.run(step_of(alpha, {blocks_of(stairs), a.is_upper, a.is_unit}, stairs.at_rows(b), false));
  });
  for_each_below_diagonal(b.rows, most_triangle_side, [&](const Stairs& below) {
    const Stairs stairs = a.is_upper ? below.mirrored() : below;
    work.multiply(
        {alpha, blocks_of(stairs), {stairs.at_cols(copy.matrix())}, 1, stairs.at_rows(b)});
  });
}

/// Of a batch of square matrices.
void set_diagonals_to_one(Work& work, const Matrix& squares) {
  const Scratch one(
      work, aligned_layout(is_complex(squares.element) ? Element::c32 : Element::f32, 1, 1, 1));
  work.clear(one.matrix());
  work.fill(real_parts(one.matrix()), 1);
  const Matrix diagonals{squares.data,
                         squares.element,
                         squares.rows,
                         squares.batch,
                         squares.row_stride + squares.col_stride,
                         squares.batch_stride};
  work.run(CombineStep{
      {one.matrix().data, one.matrix().element, diagonals.rows, diagonals.cols, 0, 0}, diagonals});
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): each level halves the triangle.
void solve_triangular(Work& work, Scalar alpha, const TriangularMatrix& a, const Matrix& b) {
  if (is_empty(b)) return;
  if (alpha == 0) return work.run(CombineStep{b, b, 0});
  if (b.rows <= most_triangle_side) return work.run(step_of(alpha, a, b, true));
  const auto [early, late, between] = Halves(a, b);
  solve_triangular(work, alpha, early.a, early.b);
  work.multiply({-1, between, {early.b}, alpha, late.b});
  solve_triangular(work, 1, late.a, late.b);
}

void multiply_triangular(Work& work, Scalar alpha, const TriangularMatrix& a, const Matrix& b) {
  if (alpha == 0) return work.run(CombineStep{b, b, 0});
  if (b.rows <= 2 * most_triangle_side) return multiply_in_place(work, alpha, a, b);
  work.choose({Question::Kind::triangular, {a.factor.matrix, b}}, 2, [&](int way) {
    (way == 0 ? multiply_from_copy : multiply_in_place)(work, alpha, a, b);
  });
}

InvertedBlocks::InvertedBlocks(Work& work, const TriangularMatrix& a)
    : work_(work),
      a_(a),
      inverses_(work, {nullptr, is_complex(a.factor.matrix.element) ? Element::c64 : Element::f64,
                       a.factor.matrix.rows, side, side, 1}) {
  const Matrix& inverses = inverses_.matrix();
  const Scratch widened(work, inverses);
  work.clear(inverses);
  for_each_diagonal(inverses.rows, side, [&](const Stairs& stairs) {
    const auto squares_of = [&](const Matrix& all) {
      return cols_of(stairs.at_rows(all), {0, stairs.rows.count});
    };
    const Matrix squares = squares_of(widened.matrix());
    const auto as_lower = [&](const auto& matrix) {
      return a.is_upper ? transposed(matrix) : matrix;
    };
    work.run(CombineStep{.source = as_lower(stairs.blocks_of(a.factor.matrix)),
                         .destination = as_lower(squares),
                         .writes_only_lower = true});
    const Matrix identity = squares_of(inverses);
    set_diagonals_to_one(work, identity);
    solve_triangular(work, 1, {a.factor.with(squares), a.is_upper, a.is_unit}, identity);
  });
}

// NOLINTNEXTLINE(misc-no-recursion): each level halves the rows.
void InvertedBlocks::solve(Range rows, const Matrix& b) const {
  if (rows.count <= side) {
    const Matrix inverse = block_of(inverses_.matrix(), rows, {0, rows.count});
    const Matrix own = rows_of(b, rows);
    const Scratch widened(work_, aligned_like(own, inverse.element));
    const Scratch solution(work_, widened.matrix());
    work_.run(CombineStep{own, widened.matrix()});
    work_.multiply({1, {inverse}, {widened.matrix()}, 0, solution.matrix()});
    return work_.run(CombineStep{solution.matrix(), own});
  }
  const auto [early, late] = early_and_late(rows, a_.is_upper, side);
  solve(early, b);
  work_.multiply({-1,
                  a_.factor.with(block_of(a_.factor.matrix, late, early)),
                  {rows_of(b, early)},
                  1,
                  rows_of(b, late)});
  solve(late, b);
}

}  // namespace polygemm::core
