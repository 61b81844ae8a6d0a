// What the routines' steps do to single elements, on the host and on a GPU alike.
#pragma once

#include <cstdint>

#include "core/base/tiling.hpp"
#include "core/steps/portable/entries.hpp"
#include "core/steps/routine_steps.hpp"

namespace polygemm::core {

/// For a `CombineStep` whose source has the element `Source`.
template <Element Source>
struct Combining {
  using Value = EntryOf<Source>;
  using Wide = Entry<double, Value::parts>;
  using Narrow = Entry<float, Value::parts>;
  using Mirror = CombineStep::Mirror;

  const CombineStep& step;

  [[nodiscard]] POLYGEMM_HD bool writes(Position at) const {
    return at.row < step.destination.rows && at.col < step.destination.cols &&
           (!step.writes_only_lower || at.col <= at.row);
  }
  [[nodiscard]] POLYGEMM_HD bool reads_own(Position at) const {
    return !is_zero(step.alpha) && writes(at) && (step.mirror != Mirror::fills || at.col <= at.row);
  }
  [[nodiscard]] POLYGEMM_HD bool reads_image(Position at) const {
    return !is_zero(step.alpha) && writes(at) &&
           (step.mirror == Mirror::adds || (step.mirror == Mirror::fills && at.col > at.row));
  }

  /// These three give zero for what is not read.
  [[nodiscard]] POLYGEMM_HD Value own(Position at) const {
    return reads_own(at) ? Value::load(step.source.data, offset_of(step.source, at)) : Value{};
  }
  [[nodiscard]] POLYGEMM_HD Value image(Position at) const {
    if (!reads_image(at)) return {};
    return Value::load(step.source.data, offset_of(step.source, {at.batch, at.col, at.row}));
  }
  [[nodiscard]] POLYGEMM_HD Wide before(Position at) const {
    if (is_zero(step.beta) || !writes(at)) return {};
    const std::int64_t offset = offset_of(step.destination, at);
    if (is_wide()) return Wide::load(step.destination.data, offset);
    return widened(Narrow::load(step.destination.data, offset));
  }

  POLYGEMM_HD void finish(Position at, Value own, Value image, Wide before) const {
    if (!writes(at)) return;
    const bool is_real = step.is_hermitian && at.row == at.col;
    const Wide mirrored = widened(image).conjugate(step.is_hermitian);
    Wide source = reads_own(at) ? widened(own) : mirrored;
    if (step.mirror == Mirror::adds)
      source = Wide::from(source.real() + mirrored.real(), source.imag() + mirrored.imag());
    source = is_real ? Wide::from(source.real()) : source.conjugate(step.conjugates);
    if (is_real) before = Wide::from(before.real());
    const Wide result = sum_of(source, before);
    const std::int64_t offset = offset_of(step.destination, at);
    if (is_wide()) return result.store(step.destination.data, offset);
    Narrow::from(result.real(), result.imag()).store(step.destination.data, offset);
  }

 private:
  static POLYGEMM_HD bool is_zero(Scalar factor) { return factor.real == 0 && factor.imag == 0; }
  template <class Any>
  static POLYGEMM_HD Wide widened(Any value) {
    return Wide::from(value.real(), value.imag());
  }
  [[nodiscard]] POLYGEMM_HD bool is_wide() const {
    return component_of(step.destination.element) == Element::f64;
  }

  [[nodiscard]] POLYGEMM_HD Wide sum_of(Wide source, Wide before) const {
    const Scalar beta = step.beta;
    if (is_zero(step.alpha)) return is_zero(beta) ? Wide{} : before.scaled(beta);
    const Wide term = source.scaled(step.alpha);
    return is_zero(beta) ? term : term.plus_scaled(beta, before);
  }
};

/// For a `PlainProductStep`. If it adds an image, a second *pass* over K has A and B exchanged.
template <Element E>
struct PlainProduct {
  using Value = EntryOf<E>;
  using Mirror = CombineStep::Mirror;

  const PlainProductStep& step;

  [[nodiscard]] POLYGEMM_HD int passes() const { return step.mirror == Mirror::adds ? 2 : 1; }

  /// What lies beyond the matrix is zero. A factor must then go through `finished`.
  [[nodiscard]] POLYGEMM_HD Value loaded(bool is_first, int pass, Position at) const {
    const ConstMatrix& matrix = is_first == (pass == 0) ? step.a : step.b;
    if (at.row >= matrix.rows || at.col >= matrix.cols) return {};
    const bool is_image = is_first && step.mirror == Mirror::fills && at.col > at.row;
    return Value::load(matrix.data,
                       offset_of(matrix, is_image ? Position{at.batch, at.col, at.row} : at));
  }

  [[nodiscard]] POLYGEMM_HD Value finished(bool is_first, int pass, Position at,
                                           Value value) const {
    if (!is_first) return value.conjugate(step.conjugates_b);
    if (step.mirror == Mirror::fills && step.is_hermitian)
      value = at.col == at.row ? Value::from(value.real()) : value.conjugate(at.col > at.row);
    value = value.conjugate(step.conjugates_a);
    return scales_first()
               ? value * Value::from(step.alpha.real, step.alpha.imag).conjugate(pass == 1)
               : value;
  }

  /// The step that takes the sums to C.
  [[nodiscard]] POLYGEMM_HD CombineStep ending() const {
    Matrix c = step.c;
    // The compiler then knows the element.
    c.element = E;
    return {.source = {},
            .destination = c,
            .alpha = scales_first() ? Scalar(1) : step.alpha,
            .beta = step.beta,
            .writes_only_lower = step.writes_only_lower,
            .is_hermitian = step.is_hermitian && step.writes_only_lower};
  }

 private:
  /// The two passes then have different factors.
  [[nodiscard]] POLYGEMM_HD bool scales_first() const {
    return Value::parts == 2 && step.mirror == Mirror::adds && step.is_hermitian &&
           step.alpha.imag != 0;
  }
};

/// The factors by which a column of a Cholesky factor is finished.
template <class Real>
struct Root {
  Real diagonal;
  Real inverse;

  explicit POLYGEMM_HD Root(Real pivot)
      : diagonal(pivot > 0 ? std::sqrt(pivot) : pivot), inverse(pivot > 0 ? 1 / diagonal : 0) {}
};

/// Writes one of the totals of a `FoldStep`.
template <Element Source>
POLYGEMM_HD void fold_into(const FoldStep& step, std::int64_t row, std::int64_t first_col) {
  constexpr int at_once = 8;
  const ConstMatrix& source = step.source;
  double total = 0;
  for (std::int64_t col = first_col; col < source.cols;) {
    EntryOf<Source> values[at_once] = {};
    for (auto& value : values) {
      const bool is_image = step.has_only_lower && col > row;
      if (col < source.cols) {
        value = EntryOf<Source>::load(
            source.data, offset_of(source, {0, is_image ? col : row, is_image ? row : col}));
      }
      if (step.has_only_lower && col == row) value = EntryOf<Source>::from(value.real());
      col += step.totals.cols;
    }
    for (const auto& value : values) {
      const double size = value.magnitude();
      total = !step.takes_largest ? total + size : size > total || size != size ? size : total;
    }
  }
  store_global(step.totals.data, offset_of(step.totals, {0, row, first_col}), total);
}

/// The row, counted from zero, with which `row` is exchanged.
POLYGEMM_HD std::int64_t pivot_of(const SwapRowsStep& step, std::int64_t row) {
  const std::int64_t pivot = step.pivots.bytes_each == 4
                                 ? load_global<std::int32_t>(step.pivots.data, row)
                                 : load_global<std::int64_t>(step.pivots.data, row);
  return pivot >= 1 && pivot <= step.a.rows ? pivot - 1 : row;
}

POLYGEMM_HD void set_pivot(const PivotList& pivots, std::int64_t row, std::int64_t other_row) {
  if (pivots.bytes_each == 8) return store_global(pivots.data, row, other_row + 1);
  store_global(pivots.data, row, static_cast<std::int32_t>(other_row + 1));
}

/// Orders the candidates for a pivot. All NaNs are equal, and above infinity. No key is zero.
template <class Value>
POLYGEMM_HD std::uint64_t pivot_key(Value value) {
  using Bits = CodeOfSize<sizeof(typename Value::Real)>;
  const auto size = value.magnitude();
  return size == size ? detail::bit_cast<Bits>(size) + 1 : ~Bits{0};
}

POLYGEMM_HD bool has_failed(const FirstFailure& failure) {
  return load_global<std::int64_t>(failure.info, 0) != 0;
}

/// Only one thread may call this at a time.
POLYGEMM_HD void record(const FirstFailure& failure, int col) {
  if (!has_failed(failure)) store_global(failure.info, 0, failure.first_col + col + 1);
}

/// A `TriangleStep` on an upper triangle is one on a lower triangle with all indices reversed.
template <class Value>
struct TriangleAccess {
  const TriangleStep& step;
  std::int64_t batch;

  [[nodiscard]] POLYGEMM_HD int side() const { return static_cast<int>(step.a.rows); }
  [[nodiscard]] POLYGEMM_HD int stored(int index) const {
    return step.is_upper ? side() - 1 - index : index;
  }

  /// Whatever is not stored is taken from the identity.
  [[nodiscard]] POLYGEMM_HD Value a(int row, int col) const {
    if (row >= side() || col > row || (col == row && step.is_unit))
      return Value::from(row == col ? 1 : 0);
    return Value::load(step.a.data, offset_in_a(row, col));
  }
  [[nodiscard]] POLYGEMM_HD std::int64_t offset_in_a(int row, int col) const {
    return offset_of(step.a, {batch, stored(row), stored(col)});
  }
  [[nodiscard]] POLYGEMM_HD std::int64_t offset_in_b(int row, std::int64_t col) const {
    return offset_of(step.b, {batch, stored(row), col});
  }
};

}  // namespace polygemm::core
