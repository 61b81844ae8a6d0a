// The host's BLAS. It is loaded on first use, so the library neither links it nor needs it.
#pragma once

#include <array>
#include <complex>
#include <string>
#include <type_traits>

#include "polygemm/queue.hpp"

namespace polygemm::cpu {

/// A row-major matrix, or the transpose of one.
template <class Number>
struct BlasMatrix {
  const Number* data;
  int leading;
  bool is_transposed;
  bool is_conjugated = false;

  [[nodiscard]] BlasMatrix transposed() const {
    return {data, leading, !is_transposed, is_conjugated};
  }
};

template <class Number>
struct BlasVector {
  const Number* data;
  int stride;
};

template <class Number>
BlasVector<Number> first_row_of(const BlasMatrix<Number>& matrix) {
  return {matrix.data, matrix.is_transposed ? matrix.leading : 1};
}

/// A `Number` is `float`, `double` or the `std::complex` of either.
class Blas {
 public:
  /// OpenBLAS, or the library that `POLYGEMM_BLAS` names.
  Blas();

  /// Why no BLAS could be loaded, or an empty string.
  [[nodiscard]] const std::string& failure() const { return failure_; }

  /// A parallel-for over the BLAS's own threads, if it can lend them. They spin between its calls,
  /// and would take processors from any other threads.
  [[nodiscard]] ParallelFor threads() const;
  /// Sets the BLAS's number of threads, and returns whether it has a way to do so.
  [[nodiscard]] bool use_threads(int count) const;

  [[nodiscard]] bool is_openblas() const { return thread_count_ != nullptr; }
  /// Only the real ones are sure to be there.
  template <class Number>
  [[nodiscard]] bool has_gemm() const {
    return routines<Number>().gemm != nullptr;
  }
  template <class Number>
  [[nodiscard]] bool has_gemv_and_dot() const {
    const Routines& own = routines<Number>();
    return own.gemv != nullptr && own.dot != nullptr && own.conjugating_dot != nullptr;
  }
  /// CBLAS conjugates only what it transposes, but OpenBLAS has a code for the other case.
  template <class Number>
  [[nodiscard]] bool can_read(const BlasMatrix<Number>& matrix) const {
    return !matrix.is_conjugated || matrix.is_transposed || is_openblas();
  }

  /// C = alpha A B + beta C, for an m x k A and a row-major C.
  template <class Number>
  void gemm(int m, int n, int k, Number alpha, BlasMatrix<Number> a, BlasMatrix<Number> b,
            Number beta, Number* c, int c_leading) const {
    call(routines<Number>().gemm, row_major, code_of(a), code_of(b), m, n, k, factor(alpha), a.data,
         a.leading, b.data, b.leading, factor(beta), c, c_leading);
  }

  /// y = A x + beta y, for an m x k A.
  template <class Number>
  void gemv(int m, int k, BlasMatrix<Number> a, BlasVector<Number> x, Number beta, Number* y,
            int y_stride) const {
    const Number one = 1;
    call(routines<Number>().gemv, row_major, code_of(a), a.is_transposed ? k : m,
         a.is_transposed ? m : k, factor(one), a.data, a.leading, x.data, x.stride, factor(beta), y,
         y_stride);
  }

  template <class Number>
  [[nodiscard]] Number dot(int k, BlasVector<Number> x, BlasVector<Number> y,
                           bool conjugates_x = false) const {
    void* const routine =
        conjugates_x ? routines<Number>().conjugating_dot : routines<Number>().dot;
    if constexpr (std::is_floating_point_v<Number>) {
      return call<Number>(routine, k, x.data, x.stride, y.data, y.stride);
    } else {
      Number sum;
      call(routine, k, x.data, x.stride, y.data, y.stride, &sum);
      return sum;
    }
  }

 private:
  friend class BlasEnvironment;

  struct Routines {
    void* gemm = nullptr;
    void* gemv = nullptr;
    void* dot = nullptr;
    void* conjugating_dot = nullptr;
  };

  static constexpr int row_major = 101;

  template <class Number>
  static int code_of(const BlasMatrix<Number>& matrix) {
    constexpr int as_stored = 111;
    constexpr int transposed = 112;
    constexpr int adjoint = 113;
    constexpr int conjugated = 114;
    if (matrix.is_conjugated) return matrix.is_transposed ? adjoint : conjugated;
    return matrix.is_transposed ? transposed : as_stored;
  }

  /// CBLAS takes real factors by value, and complex ones by address.
  template <class Number>
  static auto factor(const Number& value) {
    if constexpr (std::is_floating_point_v<Number>) {
      return value;
    } else {
      return &value;
    }
  }

  template <class Result = void, class... Arguments>
  static Result call(void* routine, Arguments... arguments) {
    return reinterpret_cast<Result (*)(Arguments...)>(routine)(arguments...);
  }

  template <class Number>
  [[nodiscard]] const Routines& routines() const {
    constexpr bool is_double = std::is_same_v<decltype(std::real(Number{})), double>;
    return (std::is_floating_point_v<Number> ? real_ : complex_)[is_double ? 1 : 0];
  }

  void* handle_ = nullptr;
  std::array<Routines, 2> real_;  ///< Both have single precision first.
  std::array<Routines, 2> complex_;
  int (*thread_count_)() = nullptr;
  int (*run_on_threads_)(int count, void (*work)(void*), void* argument, int stride) = nullptr;
  void (*run_on_team_)(void (*work)(void*), void* argument, unsigned count,
                       unsigned flags) = nullptr;
  std::string failure_;
};

}  // namespace polygemm::cpu
