// The GEMM kernel for a K of a few terms, whose time goes into writing D. Plain FMA leaves each sum
// in the lane that stores it, so a warp's stores coalesce with no shuffling, at any alignment.
//
// A thread keeps two columns of B in registers, and all lanes of a warp read the same rows of A
// from shared memory.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/table.hpp"
#include "backends/common/warp/element_epilogue.hpp"
#include "backends/common/warp/geometry.hpp"

namespace polygemm::common {

template <Element Input>
class ShallowProduct {
  using Sum = std::conditional_t<Input == Element::f64, double, float>;
  static constexpr int tile_rows = shallow_rows(Input);
  static constexpr int own_cols = 2;
  static constexpr int across = shallow_cols / own_cols;
  static constexpr int own_rows = tile_rows * across / pass_threads;
  static constexpr int together = chunk_bytes / sizeof(Sum);
  static_assert(tile_rows * shallow_depth <= pass_threads);

 public:
  POLYGEMM_DEVICE ShallowProduct(const warp::Arguments& arguments, simt::Shared shared)
      : arguments_(arguments),
        tile_(warp::tile_of_block(arguments)),
        shared_(shared),
        row_(simt::same_in_warp(simt::thread_index() / across * own_rows)),
        col_(simt::thread_index() % across) {}

  POLYGEMM_DEVICE void run() {
    POLYGEMM_UNROLL_BY(1)
    for (int k = 0; k < tile_.depth; k += shallow_depth) {
      if (k > 0) simt::barrier();
      add_terms(k, lesser(tile_.depth - k, shallow_depth));
    }
    if (row_ >= tile_.a.count) return;
    const Element output = arguments_.epilogue.d.element;
    if (!arguments_.c_is_like_d) return finish_in_double();
    if constexpr (Input == Element::f64) {
      if (output == Element::f64) return finish_as<Element::f64>();
    } else if (!arguments_.needs_double) {
      if (output == Element::f32) return finish_as<Element::f32>();
      if (output == Element::bf16) return finish_as<Element::bf16>();
      if (output == Element::f16) return finish_as<Element::f16>();
    }
    finish_in_double();
  }

 private:
  using Code = CodeOfSize<size_bytes(Input)>;

  /// Rows past the edge repeat the last.
  static POLYGEMM_DEVICE const std::byte* address_of(const warp::ScaledMatrix& operand,
                                                     const warp::TileRows& rows, int row, int k) {
    return rows.data + lesser(row, rows.count - 1) * operand.row_stride_bytes +
           k * operand.k_stride_bytes;
  }

  static POLYGEMM_DEVICE Sum widened(Code code) {
    return warp::ElementEpilogue<Input>::widened(code);
  }

  static POLYGEMM_DEVICE int place_of(int row, int term) {
    return (term * tile_rows + row) * int{sizeof(Sum)};
  }

  POLYGEMM_DEVICE void add_terms(int k, int terms) {
    const int a_row = simt::thread_index() % tile_rows;
    const int a_term = simt::thread_index() / tile_rows;
    Code a = 0;
    if (a_term < terms)
      a = load_global<Code>(address_of(arguments_.a, tile_.a, a_row, k + a_term), 0);
    Code b[own_cols][shallow_depth];
    POLYGEMM_UNROLL
    for (int own = 0; own < own_cols; ++own) {
      const std::byte* from = address_of(arguments_.b, tile_.b, col_ + own * across, k);
      POLYGEMM_UNROLL
      for (int term = 0; term < shallow_depth; ++term, from += arguments_.b.k_stride_bytes)
        b[own][term] = term < terms ? load_global<Code>(from, 0) : 0;
    }
    if (a_term < shallow_depth) shared_.store(place_of(a_row, a_term), widened(a));
    simt::barrier();
    // One zero term of padding has the same effect as several: it turns a negative zero positive.
    POLYGEMM_UNROLL
    for (int term = 0; term < shallow_depth; ++term) {
      if (term > terms) break;
      POLYGEMM_UNROLL
      for (int row = 0; row < own_rows; row += together) {
        const auto rows = shared_.load<warp::Vector<Sum, together>>(place_of(row_ + row, term));
        POLYGEMM_UNROLL
        for (int index = 0; index < together * own_cols; ++index) {
          Sum& sum = sums_[index / together][row + index % together];
          sum = fused(rows.items[index % together], widened(b[index / together][term]), sum);
        }
      }
    }
  }

  static POLYGEMM_DEVICE Sum fused(Sum first, Sum second, Sum addend) {
    if constexpr (Input == Element::f64) {
      return fma(first, second, addend);
    } else {
      return fmaf(first, second, addend);
    }
  }

  [[nodiscard]] POLYGEMM_DEVICE Position position_of(int row, int own) const {
    return {tile_.batch, tile_.a.first + row_ + row, tile_.b.first + col_ + own * across};
  }

  template <Element E>
  POLYGEMM_DEVICE void finish_as() {
    const core::Epilogue& epilogue = arguments_.epilogue;
    const warp::ElementEpilogue<E> element_epilogue{epilogue};
    const auto factor = element_epilogue.factor_of(1, 1);
    if (epilogue.a_scales.data == nullptr && epilogue.b_scales.data == nullptr &&
        element_epilogue.is_usable(factor)) {
      POLYGEMM_UNROLL
      for (int own = 0; own < own_cols; ++own) {
        if (col_ + own * across < tile_.b.count)
          finish_column(element_epilogue, factor, position_of(0, own), sums_[own]);
      }
      return;
    }
    for_each_sum([&](Position at, Sum sum) {
      const auto scaled = element_epilogue.factor_of(scale_of(epilogue.a_scales, at.batch, at.row),
                                                     scale_of(epilogue.b_scales, at.batch, at.col));
      if (element_epilogue.is_usable(scaled)) return element_epilogue.finish(at, sum, scaled);
      finish_element(epilogue, at, sum, load_c(epilogue, at));
    });
  }

  template <Element E, class Factor>
  POLYGEMM_DEVICE void finish_column(const warp::ElementEpilogue<E>& element_epilogue,
                                     Factor factor, Position first,
                                     const Sum (&sums)[own_rows]) const {
    using Output = typename warp::ElementEpilogue<E>::Code;
    const core::Epilogue& epilogue = arguments_.epilogue;
    const int height = tile_.a.count - row_;
    const auto store_all = [&](const auto& code_of) {
      Output* to = static_cast<Output*>(epilogue.d.data) + offset_of(epilogue.d, first);
      POLYGEMM_UNROLL
      for (int row = 0; row < own_rows; ++row, to += epilogue.d.row_stride) {
        const Output code = code_of(row);
        if (row < height) store_global(to, 0, code);
      }
    };
    if (epilogue.beta == 0)
      return store_all([&](int row) { return element_epilogue.code_of(sums[row], factor); });
    // All loads of C come before the stores to D, because the compiler must assume that they alias.
    Output c[own_rows];
    const Output* from = static_cast<const Output*>(epilogue.c.data) + offset_of(epilogue.c, first);
    POLYGEMM_UNROLL
    for (int row = 0; row < own_rows; ++row, from += epilogue.c.row_stride)
      c[row] = row < height ? load_global<Output>(from, 0) : 0;
    store_all([&](int row) { return element_epilogue.code_of(sums[row], factor, c[row]); });
  }

  POLYGEMM_DEVICE void finish_in_double() {
    for_each_sum([&](Position at, Sum sum) {
      finish_element(arguments_.epilogue, at, sum, load_c(arguments_.epilogue, at));
    });
  }

  /// A rolled loop keeps one copy of `body`. Registers cannot be indexed, so each sum is selected
  /// by comparisons.
  template <class Body>
  POLYGEMM_DEVICE void for_each_sum(const Body& body) const {
    POLYGEMM_UNROLL_BY(1)
    for (int index = 0; index < own_cols * own_rows; ++index) {
      const int own = index / own_rows;
      const int row = index % own_rows;
      if (row_ + row >= tile_.a.count || col_ + own * across >= tile_.b.count) continue;
      Sum sum = 0;
      POLYGEMM_UNROLL
      for (int known = 0; known < own_cols * own_rows; ++known)
        sum = known == index ? sums_[known / own_rows][known % own_rows] : sum;
      body(position_of(row, own), sum);
    }
  }

  const warp::Arguments& arguments_;
  warp::BlockTile tile_;
  simt::Shared shared_;
  int row_;  ///< The thread's first row within the tile.
  int col_;
  Sum sums_[own_cols][own_rows] = {};
};

}  // namespace polygemm::common
