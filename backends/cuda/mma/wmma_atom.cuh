// The atom for Volta and Turing. WMMA does not say which lane holds what, so its own instructions
// read the stage and write the sums, both in plain rows.
#pragma once

#include <mma.h>

#include <type_traits>

#include "backends/cuda/mma/atoms.cuh"

namespace polygemm::mma {

template <Element E>
struct WmmaAtom {
  static constexpr bool is_opaque = true;
  static constexpr int m = 16;
  static constexpr int n = 16;
  static constexpr int depth = 16;
  static constexpr int element_bytes = size_bytes(E);
  static constexpr int steps = warp::tile_k_bytes / element_bytes / depth;
  static constexpr int parts = 1;
  static constexpr int run = 1;

  using Code = std::conditional_t<E == Element::f16, __half,
                                  std::conditional_t<E == Element::i8, signed char, unsigned char>>;
  using Sum = SumOf<E>;
  using A =
      nvcuda::wmma::fragment<nvcuda::wmma::matrix_a, m, n, depth, Code, nvcuda::wmma::row_major>;
  using B =
      nvcuda::wmma::fragment<nvcuda::wmma::matrix_b, m, n, depth, Code, nvcuda::wmma::col_major>;
  using Sums = nvcuda::wmma::fragment<nvcuda::wmma::accumulator, m, n, depth, Sum>;

  template <class Rows>
  static POLYGEMM_DEVICE A read_a(const Rows& rows, int step) {
    return read<A>(rows, step);
  }
  template <class Rows>
  static POLYGEMM_DEVICE B read_b(const Rows& rows, int step) {
    return read<B>(rows, step);
  }

  static POLYGEMM_DEVICE void multiply(Sums& sums, const A& a, const B& b, warp::Turn /*turn*/) {
    nvcuda::wmma::mma_sync(sums, a, b, sums);
  }

  /// Stores the accumulators to rows that start `leading` elements apart.
  static POLYGEMM_DEVICE void store(const Sums& sums, simt::Shared shared, int offset,
                                    int leading) {
    nvcuda::wmma::store_matrix_sync(reinterpret_cast<Sum*>(shared.bytes + offset), sums, leading,
                                    nvcuda::wmma::mem_row_major);
  }

 private:
  template <class Fragment, class Rows>
  static POLYGEMM_DEVICE Fragment read(const Rows& rows, int step) {
    Fragment fragment;
    const std::byte* const first =
        rows.shared.bytes + rows.offset_of(0, step * depth * element_bytes);
    nvcuda::wmma::load_matrix_sync(fragment, reinterpret_cast<const Code*>(first),
                                   warp::padded_row_bytes / element_bytes);
    return fragment;
  }
};

}  // namespace polygemm::mma
