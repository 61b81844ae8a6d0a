// One thread's small tile of sums, fed by plain FMA straight from global memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/strided/numbers.hpp"

namespace polygemm::strided {

/// The rows of one operand that a thread reads, from its first term on.
struct ThreadRows {
  const std::byte* data;
  std::int64_t row_stride;
  std::int64_t k_stride;
  int count;  ///< It may be more than the tile has, or negative.
};

/// All loads of `Terms` terms are issued before any is used, which is what hides their latency.
template <Element E, int Rows, int Cols, int Terms>
class RegisterTile {
 public:
  using Real = RealOf<E>;
  using Sum = Number<Real, parts_of<E>>;

  Sum sums[Cols][Rows] = {};

  POLYGEMM_DEVICE void add(ThreadRows a, ThreadRows b, int terms, bool conjugates_b) {
    // Each turn adds the terms that the last one loaded, and the first adds zeros. With the loads
    // first, a compiler saves registers by issuing half of them after the others have been used.
    Stored<E> from_a[Terms][Rows] = {};
    Stored<E> from_b[Terms][Cols] = {};
    POLYGEMM_UNROLL_BY(1)
    for (;; terms -= Terms) {
      POLYGEMM_UNROLL
      for (int index = 0; index < Terms * Rows * Cols; ++index) {
        const int term = index / (Rows * Cols);
        add_product(sums[index / Rows % Cols][index % Rows],
                    widened<Real, E>(from_a[term][index % Rows]),
                    widened<Real, E>(from_b[term][index / Rows % Cols], conjugates_b));
      }
      if (terms <= 0) return;
      POLYGEMM_UNROLL
      for (int term = 0; term < Terms; ++term) {
        read(a, term < terms, from_a[term]);
        read(b, term < terms, from_b[term]);
      }
    }
  }

 private:
  template <int Count>
  static POLYGEMM_DEVICE void read(ThreadRows& rows, bool is_inside, Stored<E> (&to)[Count]) {
    POLYGEMM_UNROLL
    for (int row = 0; row < Count; ++row) {
      to[row] = {};
      if (is_inside && row < rows.count) to[row] = load<E>(rows.data + row * rows.row_stride);
    }
    rows.data += rows.k_stride;
  }
};

}  // namespace polygemm::strided
