// What the routines' steps do to single elements, on the host and on a GPU alike.
#pragma once

#include <cstdint>

#include "core/base/tiling.hpp"
#include "core/steps/portable/entries.hpp"
#include "core/steps/routine_steps.hpp"

namespace polygemm::core {

template <class Value>
using WideOf = Entry<double, Value::parts>;

template <class To, class From>
POLYGEMM_HD To converted(From value) {
  return To::from(value.real(), value.imag());
}

/// alpha S + beta D for one element. What is not read may be given as anything.
struct Factors {
  Scalar alpha;
  Scalar beta;
  bool reads_source = alpha.real != 0 || alpha.imag != 0;
  bool reads_destination = beta.real != 0 || beta.imag != 0;

  template <class Wide>
  [[nodiscard]] POLYGEMM_HD Wide apply(Wide source, Wide before, bool is_real) const {
    if (is_real) source = Wide::from(source.real());
    if (is_real) before = Wide::from(before.real());
    if (!reads_source) return reads_destination ? before.scaled(beta) : Wide{};
    const Wide term = source.scaled(alpha);
    return reads_destination ? term.plus_scaled(beta, before) : term;
  }
};

/// The S of a `CombineStep`, for an element that lies `below` rows below the diagonal.
template <class Value>
POLYGEMM_HD WideOf<Value> source_of(const CombineStep& step, Value own, Value image,
                                    std::int64_t below) {
  using Wide = WideOf<Value>;
  const Wide mirrored = converted<Wide>(image).conjugate(step.is_hermitian);
  Wide source =
      step.mirror == CombineStep::Mirror::fills && below < 0 ? mirrored : converted<Wide>(own);
  if (step.mirror == CombineStep::Mirror::adds) source = source.plus(1.0, mirrored);
  return source.conjugate(step.conjugates);
}

/// For a `PlainProductStep`. If it adds an image, a second *pass* over K has A and B exchanged.
template <class Value>
struct PlainProduct {
  using Mirror = CombineStep::Mirror;

  const PlainProductStep& step;
  /// The two passes then have different factors.
  bool scales_first =
      Value::parts == 2 && step.mirror == Mirror::adds && step.is_hermitian && step.alpha.imag != 0;

  [[nodiscard]] POLYGEMM_HD int passes() const { return step.mirror == Mirror::adds ? 2 : 1; }

  /// What a number of the first operand becomes, which lies `below` rows below its diagonal.
  [[nodiscard]] POLYGEMM_HD Value first_factor(Value stored, int pass, std::int64_t below) const {
    if (step.mirror == Mirror::fills && step.is_hermitian)
      stored = below == 0 ? Value::from(stored.real()) : stored.conjugate(below < 0);
    stored = stored.conjugate(step.conjugates_a);
    return scales_first
               ? stored * Value::from(step.alpha.real, step.alpha.imag).conjugate(pass == 1)
               : stored;
  }

  [[nodiscard]] POLYGEMM_HD Factors factors() const {
    return {scales_first ? Scalar(1) : step.alpha, step.beta};
  }
  [[nodiscard]] POLYGEMM_HD bool has_real_diagonal() const {
    return step.is_hermitian && step.writes_only_lower;
  }
};

/// Within a slab, Cholesky divides by its pivots and takes no root, which is left for when the slab
/// is done. A pivot that fails has no effect on later columns.
template <class Value>
POLYGEMM_HD Value over_pivot(Value value, typename Value::Real pivot) {
  for (auto& part : value.part) part = pivot > 0 ? part / pivot : 0;
  return value;
}

template <class Real>
struct alignas(2 * sizeof(Real)) Root {
  Real diagonal;
  Real inverse;

  static POLYGEMM_HD Root of(Real pivot) {
    if (!(pivot > 0)) return {pivot, 0};
    const Real root = std::sqrt(pivot);
    return {root, 1 / root};
  }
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
  return size >= 0 ? detail::bit_cast<Bits>(size) + 1 : ~Bits{0};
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
