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
      inverses_(work, {nullptr, a.factor.matrix.element, a.factor.matrix.rows, side, side, 1}) {
  const Matrix& inverses = inverses_.matrix();
  work.clear(inverses);
  for_each_diagonal(inverses.rows, side, [&](const Stairs& stairs) {
    const Matrix squares = cols_of(stairs.at_rows(inverses), {0, stairs.rows.count});
    const std::int64_t parts = is_complex(inverses.element) ? 2 : 1;
    work.fill({squares.data, Element::f32, stairs.count, squares.rows, side * side * parts,
               (side + 1) * parts},
              1);
    // Only an inverse that solves X A = I is sure to be accurate as a factor on the left.
    const TriangularMatrix blocks{a.factor.with(stairs.blocks_of(a.factor.matrix)), a.is_upper,
                                  a.is_unit};
    solve_triangular(work, 1, blocks.mirrored(false), transposed(squares));
  });
}

// NOLINTNEXTLINE(misc-no-recursion): each level halves the rows.
void InvertedBlocks::solve(Range rows, const Matrix& b, const Matrix& x) const {
  if (rows.count <= side) {
    return work_.multiply({1,
                           {block_of(inverses_.matrix(), rows, {0, rows.count})},
                           {rows_of(b, rows)},
                           0,
                           rows_of(x, rows)});
  }
  const auto [early, late] = early_and_late(rows, a_.is_upper, side);
  solve(early, b, x);
  work_.multiply({-1,
                  a_.factor.with(block_of(a_.factor.matrix, late, early)),
                  {rows_of(x, early)},
                  1,
                  rows_of(b, late)});
  solve(late, b, x);
}

}  // namespace polygemm::core
