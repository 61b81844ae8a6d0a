#include "backends/common/host/routines.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "backends/common/host/vectors.hpp"
#include "core/base/layout.hpp"
#include "core/base/threads.hpp"
#include "core/steps/portable/routine_elements.hpp"

namespace polygemm::host {
namespace {

/// The side of the pieces that threads share.
constexpr std::int64_t routine_piece = 64;

template <class Value>
struct Entries {
  Matrix matrix;

  Value operator()(std::int64_t row, std::int64_t col) const {
    return Value::load(matrix.data, core::offset_of(matrix, {0, row, col}));
  }
  void set(std::int64_t row, std::int64_t col, Value value) const {
    value.store(matrix.data, core::offset_of(matrix, {0, row, col}));
  }
};

template <class Value, class Result>
POLYGEMM_VECTORIZED void combine_piece(const core::CombineStep& step, core::Position first) {
  using Mirror = core::CombineStep::Mirror;
  using Wide = core::WideOf<Value>;
  const core::Factors factors{step.alpha, step.beta};
  const Matrix& d = step.destination;
  const auto source_at = [&](bool is_read, core::Position at) {
    return is_read && factors.reads_source
               ? Value::load(step.source.data, core::offset_of(step.source, at))
               : Value{};
  };
  const bool goes_down = core::runs_down_columns(d);
  const std::int64_t rows = std::min(routine_piece, d.rows - first.row);
  const std::int64_t cols = std::min(routine_piece, d.cols - first.col);
  for (std::int64_t line = 0; line < (goes_down ? cols : rows); ++line) {
    for (std::int64_t index = 0; index < (goes_down ? rows : cols); ++index) {
      const core::Position at{first.batch, first.row + (goes_down ? index : line),
                              first.col + (goes_down ? line : index)};
      const std::int64_t below = at.row - at.col;
      if (step.writes_only_lower && below < 0) continue;
      const bool is_image = step.mirror == Mirror::fills && below < 0;
      const Wide source = core::source_of(
          step, source_at(!is_image, at),
          source_at(is_image || step.mirror == Mirror::adds, {at.batch, at.col, at.row}), below);
      const Result before =
          factors.reads_destination ? Result::load(d.data, core::offset_of(d, at)) : Result{};
      core::converted<Result>(
          factors.apply(source, core::converted<Wide>(before), step.is_hermitian && below == 0))
          .store(d.data, core::offset_of(d, at));
    }
  }
}

/// The columns of B that are taken side by side.
constexpr int triangle_lanes = 8;

/// What multiplies a known row of B on its way to a later one.
template <class Value>
Value factor_at(const core::TriangleAccess<Value>& access, const core::TriangleStep& step, int row,
                int col) {
  const Value stored = access.a(row, col).conjugate(step.conjugates);
  return step.solves ? -stored : stored;
}

template <class Value>
POLYGEMM_VECTORIZED void apply_triangle(const core::TriangleStep& step, std::int64_t batch,
                                        std::int64_t first_col) {
  const core::TriangleAccess<Value> access{step, batch};
  const int side = access.side();
  const auto cols =
      static_cast<int>(std::min<std::int64_t>(triangle_lanes, step.b.cols - first_col));
  using Lanes = std::array<Value, triangle_lanes>;
  // What the rows before have added to each row, or taken from it.
  std::array<Lanes, core::most_triangle_side> sums;
  std::fill_n(sums.begin(), side, Lanes{});
  const auto given = [&](int row, int lane) {
    return Value::load(step.b.data, access.offset_in_b(row, first_col + lane));
  };
  const auto add_slab_of_b = [&](int first) {
    for (int row = first; row < std::min(first + core::slab_side, side); ++row) {
      for (int lane = 0; lane < cols; ++lane)
        sums[row][lane] = sums[row][lane].plus_scaled(step.alpha, given(row, lane));
    }
  };
  for (int col = 0; col < side; ++col) {
    if (step.solves && col % core::slab_side == 0) add_slab_of_b(col);
    Lanes known = sums[col];
    if (!step.solves) {
      for (int lane = 0; lane < cols; ++lane) known[lane] = given(col, lane).scaled(step.alpha);
    } else {
      const core::Reciprocal<Value> reciprocal(access.a(col, col).conjugate(step.conjugates));
      for (Value& value : known) value = reciprocal.times(value);
    }
    for (int row = step.solves ? col + 1 : col; row < side; ++row) {
      const Value factor = factor_at(access, step, row, col);
      POLYGEMM_ACROSS_LANES
      for (int lane = 0; lane < triangle_lanes; ++lane)
        sums[row][lane] = sums[row][lane].plus(factor, known[lane]);
    }
    const Lanes& results = step.solves ? known : sums[col];
    for (int lane = 0; lane < cols; ++lane)
      results[lane].store(step.b.data, access.offset_in_b(col, first_col + lane));
  }
}

template <class Value>
POLYGEMM_VECTORIZED void multiply_plainly(const core::PlainProductStep& step, std::int64_t batch,
                                          std::int64_t row) {
  using Wide = core::WideOf<Value>;
  const core::PlainProduct<Value> product{step};
  const core::Factors factors = product.factors();
  const auto at = [&](const ConstMatrix& matrix, std::int64_t down, std::int64_t across) {
    return Value::load(matrix.data, core::offset_of(matrix, {batch, down, across}));
  };
  for (std::int64_t col = 0; col < step.c.cols && (col <= row || !step.writes_only_lower); ++col) {
    Value sum{};
    for (int pass = 0; pass < product.passes(); ++pass) {
      for (std::int64_t k = 0; k < step.b.cols; ++k) {
        const bool is_image = step.mirror == core::CombineStep::Mirror::fills && k > row;
        const Value first = is_image ? at(step.a, k, row) : at(pass == 0 ? step.a : step.b, row, k);
        sum = sum.plus(product.first_factor(first, pass, row - k),
                       at(pass == 0 ? step.b : step.a, col, k).conjugate(step.conjugates_b));
      }
    }
    const Value before = factors.reads_destination ? at(step.c, row, col) : Value{};
    core::converted<Value>(factors.apply(core::converted<Wide>(sum), core::converted<Wide>(before),
                                         product.has_real_diagonal() && row == col))
        .store(step.c.data, core::offset_of(step.c, {batch, row, col}));
  }
}

template <class Value>
POLYGEMM_VECTORIZED void factor_by_cholesky(const core::CholeskyStep& step) {
  if (core::has_failed(step.failure)) return;
  const Entries<Value> a{step.a};
  const auto side = static_cast<int>(step.a.rows);
  for (int first = 0; first < side; first += core::slab_side) {
    const int end = std::min(first + core::slab_side, side);
    for (int col = first; col < end; ++col) {
      const auto pivot = a(col, col).real();
      if (!(pivot > 0)) core::record(step.failure, col);
      for (int row = col + 1; row < side; ++row) {
        const Value ratio = core::over_pivot(a(row, col), pivot);
        for (int later = col + 1; later < std::min(row + 1, end); ++later)
          a.set(row, later, a(row, later).minus(ratio, a(later, col).conjugate()));
      }
      const auto root = core::Root<typename Value::Real>::of(pivot);
      a.set(col, col, Value::from(root.diagonal));
      for (int row = col + 1; row < side; ++row) a.set(row, col, a(row, col) * root.inverse);
      for (int later = end; later < side; ++later) {
        const Value factor = a(later, col).conjugate();
        for (int row = later; row < side; ++row)
          a.set(row, later, a(row, later).minus(a(row, col), factor));
      }
    }
  }
}

template <class Value>
void swap_rows(const core::SwapRowsStep& step, std::int64_t first_col, std::int64_t end_col) {
  const Entries<Value> a{step.a};
  for (std::int64_t turn = 0; turn < step.count; ++turn) {
    const std::int64_t row = step.first + (step.reverses ? step.count - 1 - turn : turn);
    const std::int64_t other = core::pivot_of(step, row);
    for (std::int64_t col = first_col; col < end_col && other != row; ++col) {
      const Value own = a(row, col);
      a.set(row, col, a(other, col));
      a.set(other, col, own);
    }
  }
}

template <class Value>
POLYGEMM_VECTORIZED void factor_panel(const core::PanelStep& step) {
  const Entries<Value> a{step.a};
  for (int turn = 0; turn < step.cols; ++turn) {
    const std::int64_t top = step.failure.first_col + turn;
    const std::int64_t col = step.col + turn;
    std::int64_t best = top;
    for (std::int64_t row = top + 1; row < step.a.rows; ++row) {
      if (core::pivot_key(a(row, col)) > core::pivot_key(a(best, col))) best = row;
    }
    core::set_pivot(step.pivots, top, best);
    swap_rows<Value>({step.a, step.pivots, top, 1}, 0, step.a.cols);
    if (a(top, col).is_zero()) {
      core::record(step.failure, turn);
    } else {
      const core::Reciprocal<Value> reciprocal(a(top, col));
      for (std::int64_t row = top + 1; row < step.a.rows; ++row)
        a.set(row, col, reciprocal.times(a(row, col)));
    }
    for (std::int64_t later = col + 1; later < step.col + step.cols; ++later) {
      const Value factor = a(top, later);
      for (std::int64_t row = top + 1; row < step.a.rows; ++row)
        a.set(row, later, a(row, later).minus(a(row, col), factor));
    }
  }
}

template <Element E>
struct RoutineStepRunner {
  using Value = core::EntryOf<E>;

  const Queue& queue;

  void operator()(const core::CombineStep& step) const {
    const std::int64_t down = core::ceil_div(step.destination.rows, routine_piece);
    const std::int64_t across = core::ceil_div(step.destination.cols, routine_piece);
    core::parallel_for(queue, step.destination.batch * down * across, [&](std::int64_t index) {
      const auto combine = component_of(step.destination.element) == Element::f64
                               ? combine_piece<Value, core::WideOf<Value>>
                               : combine_piece<Value, core::Entry<float, Value::parts>>;
      combine(step, {index / (down * across), index % down * routine_piece,
                     index / down % across * routine_piece});
    });
  }

  void operator()(const core::PlainProductStep& step) const {
    core::parallel_for(queue, step.c.batch * step.c.rows, [&](std::int64_t index) {
      multiply_plainly<Value>(step, index / step.c.rows, index % step.c.rows);
    });
  }

  void operator()(const core::TriangleStep& step) const {
    const std::int64_t across = core::ceil_div(step.b.cols, triangle_lanes);
    core::parallel_for(queue, step.b.batch * across, [&](std::int64_t index) {
      apply_triangle<Value>(step, index / across, index % across * triangle_lanes);
    });
  }

  void operator()(const core::CholeskyStep& step) const { factor_by_cholesky<Value>(step); }
  void operator()(const core::PanelStep& step) const { factor_panel<Value>(step); }

  void operator()(const core::SwapRowsStep& step) const {
    constexpr std::int64_t cols = 16;
    core::parallel_for(queue, core::ceil_div(step.a.cols, cols), [&](std::int64_t index) {
      swap_rows<Value>(step, index * cols, std::min((index + 1) * cols, step.a.cols));
    });
  }

  void operator()(const core::FoldStep& step) const {
    const Matrix& totals = step.totals;
    core::parallel_for(queue, core::ceil_div(totals.rows, routine_piece), [&](std::int64_t index) {
      const std::int64_t end = std::min((index + 1) * routine_piece, totals.rows);
      for (std::int64_t col = 0; col < totals.cols; ++col) {
        for (std::int64_t row = index * routine_piece; row < end; ++row)
          core::fold_into<E>(step, row, col);
      }
    });
  }
};

}  // namespace

void run_routine_step(const core::RoutineStep& step, const Queue& queue) {
  core::with_entries(core::element_of_step(step),
                     [&]<Element E> { std::visit(RoutineStepRunner<E>{queue}, step); });
}

}  // namespace polygemm::host
