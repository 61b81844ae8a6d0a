// Small products inside the caller's own Kokkos kernel. docs/batches.md has the rules.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "polygemm/detail/warp_instructions.hpp"
#include "polygemm/views.hpp"

namespace polygemm {

enum class Cores : std::uint8_t {
  ordinary,  ///< Plain arithmetic, which rounds as IEEE does.
  matrix,    ///< Wherever the space has them for these elements, and the team fills a warp.
};

namespace detail {

/// It keeps no reference to a view of plain numbers. One whose address reached Kokkos's loops would
/// have to be built in memory, and for a subview that costs as much as a product of side three.
template <View V, bool IsTurned>
class TeamMatrix {
  static_assert(static_cast<int>(V::rank) == 2, "a team multiplies views of rank 2");

 public:
  using Value = typename V::non_const_value_type;

  KOKKOS_FORCEINLINE_FUNCTION explicit TeamMatrix(const V& view)
      : view_(is_plain ? nullptr : &view),
        data_(view.data()),
        extents_{view.extent_int(0), view.extent_int(1)},
        strides_{static_cast<std::size_t>(view.stride(0)),
                 static_cast<std::size_t>(view.stride(1))} {}

  [[nodiscard]] KOKKOS_INLINE_FUNCTION int rows() const { return extents_[IsTurned ? 1 : 0]; }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION int cols() const { return extents_[IsTurned ? 0 : 1]; }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION bool runs_down_columns() const {
    return (strides_[0] < strides_[1]) != IsTurned;
  }
  KOKKOS_FORCEINLINE_FUNCTION decltype(auto) operator()(int row, int col) const {
    const int first = IsTurned ? col : row;
    const int second = IsTurned ? row : col;
    if constexpr (is_plain) {
      return data_[first * (has_layout<Kokkos::LayoutLeft> ? 1 : strides_[0]) +
                   second * (has_layout<Kokkos::LayoutRight> ? 1 : strides_[1])];
    } else {
      return (*view_)(first, second);
    }
  }

 private:
  /// Not so an atomic view, for one.
  static constexpr bool is_plain = std::is_lvalue_reference_v<typename V::reference_type>;
  template <class Layout>
  static constexpr bool has_layout = std::is_same_v<typename V::array_layout, Layout>;

  const V* view_;
  typename V::pointer_type data_;
  int extents_[2];
  std::size_t strides_[2];  // NOLINT(modernize-use-default-member-init): they are the view's.
};

template <View V>
KOKKOS_INLINE_FUNCTION TeamMatrix<V, false> team_matrix(const V& view) {
  return TeamMatrix<V, false>(view);
}
template <View V>
KOKKOS_INLINE_FUNCTION TeamMatrix<V, true> team_matrix(const Transposed<V>& turned) {
  return TeamMatrix<V, true>(turned.inner);
}

/// The type in which sums of `T` are kept.
template <class T>
using Widened = std::conditional_t<is_integer(element_of<T>), std::int32_t,
                                   std::conditional_t<(sizeof(T) < sizeof(float)), float, T>>;

template <class T>
KOKKOS_INLINE_FUNCTION Widened<T> widened(const T& value) {
  return static_cast<Widened<T>>(value);
}

/// Each item of the team's loop sums `Side` x `Side` elements, which share their loads. They lie a
/// whole share of C apart, so that neighbouring items still touch neighbouring elements. One that
/// would lie beyond an edge repeats the first, and is not finished.
template <int Side, class Sum, class Team, class A, class B, class Finish>
KOKKOS_INLINE_FUNCTION void sum_in_squares(const Team& team, ProductSize size, bool goes_down, A a,
                                           B b, Finish finish) {
  const int down = (size.m + Side - 1) / Side;
  const int across = (size.n + Side - 1) / Side;
  const unsigned length = goes_down ? down : across;
  Kokkos::parallel_for(Kokkos::TeamVectorRange(team, down * across), [&](unsigned index) {
    const auto first_row = static_cast<int>(goes_down ? index % length : index / length);
    const auto first_col = static_cast<int>(goes_down ? index / length : index % length);
    int rows[Side];
    int cols[Side];
    for (int i = 0; i < Side; ++i) {
      rows[i] = first_row + (first_row + i * down < size.m ? i * down : 0);
      cols[i] = first_col + (first_col + i * across < size.n ? i * across : 0);
    }
    Sum sums[Side * Side] = {};
    for (int k = 0; k < size.k; ++k) {
      for (int i = 0; i < Side * Side; ++i)
        sums[i] += widened(a(rows[i / Side], k)) * widened(b(k, cols[i % Side]));
    }
    for (int i = 0; i < Side * Side; ++i) {
      const int row = first_row + i / Side * down;
      const int col = first_col + i % Side * across;
      if (row < size.m && col < size.n) finish(row, col, sums[i]);
    }
  });
}

/// Sums `Rows` rows from `row` on, in the columns from `col` on, `Cols` at a time while so many are
/// left. Returns the first column that it left.
template <int Rows, int Cols, class Sum, class A, class B, class Finish>
KOKKOS_FORCEINLINE_FUNCTION int sum_along_rows(int row, int col, ProductSize size, const A& a,
                                               const B& b, const Finish& finish) {
  for (; col + Cols <= size.n; col += Cols) {
    Sum sums[Rows * Cols] = {};
    for (int k = 0; k < size.k; ++k) {
      for (int i = 0; i < Rows * Cols; ++i)
        sums[i] += widened(a(row + i / Cols, k)) * widened(b(k, col + i % Cols));
    }
    for (int i = 0; i < Rows * Cols; ++i) finish(row + i / Cols, col + i % Cols, sums[i]);
  }
  return col;
}

/// A team of one thread, as is usual on a CPU, needs no division to find its elements.
template <class Sum, class A, class B, class Finish>
KOKKOS_FORCEINLINE_FUNCTION void sum_alone(ProductSize size, const A& a, const B& b,
                                           const Finish& finish) {
  // In patches of two, this common size would start four loops for its nine sums.
  if (size.m == 3 && size.n == 3) return void(sum_along_rows<3, 3, Sum>(0, 0, size, a, b, finish));
  int row = 0;
  for (; row + 2 <= size.m; row += 2)
    sum_along_rows<2, 1, Sum>(row, sum_along_rows<2, 2, Sum>(row, 0, size, a, b, finish), size, a,
                              b, finish);
  if (row < size.m)
    sum_along_rows<1, 1, Sum>(row, sum_along_rows<1, 2, Sum>(row, 0, size, a, b, finish), size, a,
                              b, finish);
}

template <class Sum, class Team, class A, class B, class Finish>
KOKKOS_FORCEINLINE_FUNCTION void sum_in_team(const Team& team, ProductSize size, bool goes_down,
                                             const A& a, const B& b, const Finish& finish) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  // Kokkos does not say how many vector lanes a thread has.
  const auto threads = static_cast<int>(blockDim.x * blockDim.y);
#else
  const int threads = team.team_size();
  if (threads == 1) return sum_alone<Sum>(size, a, b, finish);
#endif
  if (size.m * size.n > 2 * threads)
    return sum_in_squares<2, Sum>(team, size, goes_down, a, b, finish);
  sum_in_squares<1, Sum>(team, size, goes_down, a, b, finish);
}

}  // namespace detail

/// C = alpha A B + beta C, for views of rank 2 in any memory that the team reaches, scratch too, or
/// their transposes. Every thread of the team calls it, outside any nested loop, and it ends with a
/// barrier. C is not read when beta is zero, nor A and B when alpha is.
///
/// A kernel cannot throw, so this returns false, having done nothing, if the extents do not match.
template <Cores Using = Cores::ordinary, class Team, class Alpha, class A, class B, class Beta,
          class C>
[[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool team_gemm(const Team& team, Alpha alpha, const A& a,
                                                         const B& b, Beta beta, const C& c) {
  const auto first = detail::team_matrix(a);
  const auto second = detail::team_matrix(b);
  const auto result = detail::team_matrix(c);
  if (first.cols() != second.rows() || result.rows() != first.rows() ||
      result.cols() != second.cols())
    return false;
  using Value = typename decltype(first)::Value;
  using Output = typename decltype(result)::Value;
  using Sum = decltype(detail::widened(first(0, 0)) * detail::widened(second(0, 0)));
  const detail::ProductSize size{result.rows(), result.cols(),
                                 alpha == Alpha(0) ? 0 : first.cols()};
  const auto finish = [=](int row, int col, const Sum& sum) {
    result(row, col) =
        beta == Beta(0)
            ? static_cast<Output>(alpha * sum)
            : static_cast<Output>(alpha * sum + beta * detail::widened(result(row, col)));
  };

  constexpr Element element = element_of<Value>;
  bool is_done = false;  // NOLINT(misc-const-correctness): some instantiations set it.
  if constexpr (Using == Cores::matrix && element == element_of<typename decltype(second)::Value>)
    is_done = detail::try_on_matrix_cores<element>(size, first, second, finish);
  if (!is_done)
    detail::sum_in_team<Sum>(team, size, result.runs_down_columns(), first, second, finish);
  team.team_barrier();
  return true;
}

}  // namespace polygemm
