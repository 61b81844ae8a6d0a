// Small products inside the caller's own Kokkos kernel. docs/batches.md has the rules.
#pragma once

#include <Kokkos_Core.hpp>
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

template <View V>
class TeamMatrix {
  static_assert(static_cast<int>(V::rank) == 2, "a team multiplies views of rank 2");

 public:
  using Value = typename V::non_const_value_type;

  KOKKOS_INLINE_FUNCTION TeamMatrix(const V& view) : view_(view), is_turned_(false) {}
  KOKKOS_INLINE_FUNCTION TeamMatrix(const Transposed<V>& turned)
      : view_(turned.inner), is_turned_(true) {}

  [[nodiscard]] KOKKOS_INLINE_FUNCTION int rows() const {
    return view_.extent_int(is_turned_ ? 1 : 0);
  }
  [[nodiscard]] KOKKOS_INLINE_FUNCTION int cols() const {
    return view_.extent_int(is_turned_ ? 0 : 1);
  }
  KOKKOS_INLINE_FUNCTION decltype(auto) operator()(int row, int col) const {
    return view_(is_turned_ ? col : row, is_turned_ ? row : col);
  }

 private:
  const V& view_;
  bool is_turned_;
};

/// The type in which sums of `T` are kept.
template <class T>
using Widened = std::conditional_t<is_integer(element_of<T>), std::int32_t,
                                   std::conditional_t<(sizeof(T) < sizeof(float)), float, T>>;

template <class T>
KOKKOS_INLINE_FUNCTION Widened<T> widened(const T& value) {
  return static_cast<Widened<T>>(value);
}

}  // namespace detail

/// C = alpha A B + beta C, for views of rank 2 in any memory that the team reaches, scratch too, or
/// their transposes. Every thread of the team calls it, outside any nested loop, and it ends with a
/// barrier. C is not read when beta is zero, nor A and B when alpha is.
///
/// A kernel cannot throw, so this returns false, having done nothing, if the extents do not match.
template <Cores Using = Cores::ordinary, class Team, class Alpha, class A, class B, class Beta,
          class C>
[[nodiscard]] KOKKOS_INLINE_FUNCTION bool team_gemm(const Team& team, Alpha alpha, const A& a,
                                                    const B& b, Beta beta, const C& c) {
  const detail::TeamMatrix first(a);
  const detail::TeamMatrix second(b);
  const detail::TeamMatrix result(c);
  if (first.cols() != second.rows() || result.rows() != first.rows() ||
      result.cols() != second.cols())
    return false;
  using Value = typename decltype(first)::Value;
  using Output = typename decltype(result)::Value;
  using Sum = decltype(detail::widened(first(0, 0)) * detail::widened(second(0, 0)));
  const detail::ProductSize size{result.rows(), result.cols(),
                                 alpha == Alpha(0) ? 0 : first.cols()};
  const auto finish = [&](int row, int col, const Sum& sum) {
    result(row, col) =
        beta == Beta(0)
            ? static_cast<Output>(alpha * sum)
            : static_cast<Output>(alpha * sum + beta * detail::widened(result(row, col)));
  };

  constexpr Element element = element_of<Value>;
  bool is_done = false;  // NOLINT(misc-const-correctness): some instantiations set it.
  if constexpr (Using == Cores::matrix && element == element_of<typename decltype(second)::Value>)
    is_done = detail::try_on_matrix_cores<element>(size, first, second, finish);
  if (!is_done) {
    Kokkos::parallel_for(Kokkos::TeamVectorRange(team, size.m * size.n), [&](int index) {
      const int row = index / size.n;
      const int col = index % size.n;
      Sum sum = 0;
      for (int k = 0; k < size.k; ++k)
        sum += detail::widened(first(row, k)) * detail::widened(second(k, col));
      finish(row, col, sum);
    });
  }
  team.team_barrier();
  return true;
}

}  // namespace polygemm
