// The host's BLAS. It is loaded on first use, so the library neither links it nor needs it.
#pragma once

#include <string>
#include <type_traits>

#include "polygemm/queue.hpp"

namespace polygemm::cpu {

/// A row-major matrix, or the transpose of one.
template <class Real>
struct BlasMatrix {
  const Real* data;
  int leading;
  bool is_transposed;
};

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

  /// C = alpha A B + beta C, for an m x k A and a row-major C.
  template <class Real>
  void gemm(int m, int n, int k, Real alpha, BlasMatrix<Real> a, BlasMatrix<Real> b, Real beta,
            Real* c, int c_leading) const {
    constexpr int row_major = 101;
    constexpr int as_stored = 111;
    constexpr int transposed = 112;
    using Gemm = void (*)(int, int, int, int, int, int, Real, const Real*, int, const Real*, int,
                          Real, Real*, int);
    reinterpret_cast<Gemm>(std::is_same_v<Real, float> ? sgemm_ : dgemm_)(
        row_major, a.is_transposed ? transposed : as_stored,
        b.is_transposed ? transposed : as_stored, m, n, k, alpha, a.data, a.leading, b.data,
        b.leading, beta, c, c_leading);
  }

 private:
  friend class BlasEnvironment;

  void* handle_ = nullptr;
  void* sgemm_ = nullptr;
  void* dgemm_ = nullptr;
  int (*thread_count_)() = nullptr;
  int (*run_on_threads_)(int count, void (*work)(void*), void* argument, int stride) = nullptr;
  void (*run_on_team_)(void (*work)(void*), void* argument, unsigned count,
                       unsigned flags) = nullptr;
  std::string failure_;
};

}  // namespace polygemm::cpu
