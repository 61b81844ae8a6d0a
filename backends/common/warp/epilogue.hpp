// The epilogue of the warp-level loop. Each warp passes its accumulators through shared memory, one
// *strip* of an atom's height at a time, so that its lanes lie along the rows of D whatever the
// atom's layout.
//
// The epilogue works in the accumulators' precision, or in FP32 if they are integers. Whatever that
// cannot do (a D or C of another width, factors outside FP32's normal range) takes
// `core::finish_element`, in double. Post-ops take `FusedEpilogue`.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/common/warp/element_epilogue.hpp"
#include "backends/common/warp/fused_epilogue.hpp"
#include "backends/common/warp/geometry.hpp"
#include "backends/common/warp/group_epilogue.hpp"
#include "core/steps/emulation/moduli.hpp"

namespace polygemm::warp {

template <class Geometry>
class WarpEpilogue {
  using Atom = typename Geometry::Atom;
  using Sum = typename Atom::Sum;
  static constexpr int sum_bytes = sizeof(Sum);
  static constexpr int row_bytes = Geometry::warp_n * sum_bytes;
  static constexpr int width = core::chunk_bytes / sum_bytes;  ///< A lane's columns.
  static constexpr int lanes_per_row = Geometry::warp_n / width;
  static constexpr int rows_at_once = simt::lanes / lanes_per_row;
  static constexpr int rows_per_lane = Atom::m / rows_at_once;
  static_assert(lanes_per_row >= 8 && lanes_per_row <= simt::lanes);

 public:
  using Sums = typename Atom::Sums[Geometry::atoms_m][Geometry::atoms_n];
  static constexpr int strip_bytes = Atom::m * row_bytes;
  static constexpr int shared_bytes = Geometry::warps * strip_bytes;

  POLYGEMM_DEVICE WarpEpilogue(const Arguments& arguments, const BlockTile& tile,
                               simt::Shared shared)
      : arguments_(arguments),
        epilogue_(arguments.epilogue),
        shared_(shared),
        batch_(tile.batch),
        row_(tile.a.first + own_warp() / Geometry::warps_n * Geometry::warp_m),
        col_(tile.b.first + own_warp() % Geometry::warps_n * Geometry::warp_n),
        end_row_(tile.a.first + tile.a.count),
        end_col_(tile.b.first + tile.b.count) {}

  POLYGEMM_DEVICE void finish(const Sums& sums) {
    finish(sums, false, [](int /*strip*/) {});
  }

  /// If the sums are only a part of the tile's, `complete` adds the rest to each strip.
  template <class Complete>
  POLYGEMM_DEVICE void finish(const Sums& sums, bool are_partial, const Complete& complete) {
    if (col_ >= end_col_) return;
    if constexpr (sum_bytes == 8 && Atom::run == width) {
      if (!are_partial && is_plain_and_whole()) return finish_from_registers(sums);
    }
    const auto for_each_whole_strip = [&](const auto& body) {
      for_each_strip(sums, [&](int strip) {
        if (__builtin_expect(are_partial, 0)) complete(strip);
        body();
      });
    };
    // Post-ops have a loop of their own. What compilers hoist out of a shared one would spill.
    if constexpr (Geometry::fuses) {
      if (__builtin_expect(arguments_.has_post_ops, 0))
        return for_each_whole_strip([&] { finish_with_post_ops(); });
    }
    for_each_whole_strip([&] { finish_strip(); });
  }

  /// Calls `body` for each strip that has rows of D, while that is in the warp's shared memory.
  template <class Body>
  POLYGEMM_DEVICE void for_each_strip(const Sums& sums, const Body& body) {
    // A rolled loop keeps one copy of the epilogue. Registers cannot be indexed, so each strip is
    // selected by comparisons.
    POLYGEMM_UNROLL_BY(1)
    for (int strip = 0; strip < Geometry::atoms_m && row_ < end_row_; ++strip, row_ += Atom::m) {
      POLYGEMM_UNROLL
      for (int known = 0; known < Geometry::atoms_m; ++known) {
        if (known == strip) write_strip(sums[known]);
      }
      simt::warp_barrier();
      body(strip);
      simt::warp_barrier();
    }
  }

 private:
  /// Stream-K leaves AMD's largest tiles no vector registers for what the lanes have in common.
  static POLYGEMM_DEVICE int own_warp() {
    return Geometry::has_stream_k && simt::lanes == 64 ? simt::same_in_warp(simt::warp())
                                                       : simt::warp();
  }

  static POLYGEMM_DEVICE int offset_of(int row, int col) {
    return own_warp() * strip_bytes + row * row_bytes +
           (col * sum_bytes ^ (Geometry::is_opaque ? 0 : row & 7) * core::chunk_bytes);
  }

  [[nodiscard]] POLYGEMM_DEVICE bool needs_group_epilogue() const {
    return Geometry::takes_groups && arguments_.has_post_ops;
  }

  [[nodiscard]] POLYGEMM_DEVICE bool is_scaled() const {
    return epilogue_.a_scales.data != nullptr || epilogue_.b_scales.data != nullptr;
  }

  [[nodiscard]] POLYGEMM_DEVICE bool moves_whole_vectors(int rows) const {
    return arguments_.moves_vectors && col_ + Geometry::warp_n <= end_col_ &&
           row_ + rows <= end_row_;
  }

  [[nodiscard]] POLYGEMM_DEVICE bool is_plain_and_whole() const {
    return !needs_group_epilogue() && moves_whole_vectors(Geometry::warp_m) &&
           arguments_.c_is_like_d && !is_scaled() && epilogue_.d.element == Element::f64 &&
           core::is_normal(epilogue_.alpha);
  }

  /// A lane's run of doubles is already a whole chunk, so it is stored without shared memory.
  POLYGEMM_DEVICE void finish_from_registers(const Sums& sums) const {
    using Codes = Vector<std::uint64_t, width>;
    constexpr int per_strip = Geometry::atoms_n * Atom::runs;
    using Doubles = ElementEpilogue<Element::f64>;
    const Doubles element_epilogue{epilogue_};
    const Place own = Atom::place_of(0);
    const core::Position first{batch_, row_ + own.row, col_ + own.col};
    const auto distance = [&](const auto& matrix, int strip, int index) {
      const Place place = Atom::place_of(index % Atom::runs);
      return (strip * Atom::m + place.row - own.row) * matrix.row_stride +
             (index / Atom::runs * Atom::n + place.col - own.col);
    };
    const auto* from =
        static_cast<const double*>(epilogue_.c.data) + core::offset_of(epilogue_.c, first);
    auto* to = static_cast<double*>(epilogue_.d.data) + core::offset_of(epilogue_.d, first);
    POLYGEMM_UNROLL
    for (int strip = 0; strip < Geometry::atoms_m; ++strip) {
      Codes codes[per_strip];
      POLYGEMM_UNROLL
      for (int index = 0; index < per_strip; ++index) {
        codes[index] = {Doubles::negative_zero, Doubles::negative_zero};
        if (epilogue_.beta != 0)
          codes[index] = core::load_global<Codes>(from + distance(epilogue_.c, strip, index), 0);
      }
      POLYGEMM_UNROLL
      for (int index = 0; index < per_strip; ++index) {
        POLYGEMM_UNROLL
        for (int i = 0; i < width; ++i) {
          const Sum sum = sums[strip][index / Atom::runs][index % Atom::runs * width + i];
          codes[index].items[i] =
              element_epilogue.code_of(sum, epilogue_.alpha, codes[index].items[i]);
        }
        core::store_global(to + distance(epilogue_.d, strip, index), 0, codes[index]);
      }
    }
  }

  POLYGEMM_DEVICE void write_strip(const typename Atom::Sums (&sums)[Geometry::atoms_n]) const {
    POLYGEMM_UNROLL
    for (int atom = 0; atom < Geometry::atoms_n; ++atom) {
      if constexpr (Geometry::is_opaque) {
        Atom::store(sums[atom], shared_, offset_of(0, atom * Atom::n), Geometry::warp_n);
      } else {
        write_runs(sums[atom], atom * Atom::n);
      }
    }
  }

  POLYGEMM_DEVICE void write_runs(const typename Atom::Sums& sums, int first_col) const {
    POLYGEMM_UNROLL
    for (int run = 0; run < Atom::runs; ++run) {
      Vector<Sum, Atom::run> neighbours;
      POLYGEMM_UNROLL
      for (int i = 0; i < Atom::run; ++i) neighbours.items[i] = sums[run * Atom::run + i];
      Place place = Atom::place_of(run);  // NOLINT(misc-const-correctness): only some change it.
      // RDNA 3's kernels for bytes have no register to keep these rows through the main loop.
      if constexpr (std::is_integral_v<Sum> && Atom::run == 1 && simt::lanes == 32)
        place.row = simt::anew(place.row);
      shared_.store(offset_of(place.row, first_col + place.col), neighbours);
    }
  }

  POLYGEMM_DEVICE void finish_strip() const {
    if constexpr (std::is_integral_v<Sum>) {
      if (arguments_.moduli.matrices_each > 0) return reduce_strip();
    }
    if constexpr (Geometry::takes_groups) {
      if (needs_group_epilogue()) {
        GroupEpilogue group_epilogue(arguments_);
        for_each_own_sum([&](core::Position at, Sum sum) { group_epilogue.finish(at, sum); });
        return group_epilogue.raise_amax();
      }
    }
    const Element output = epilogue_.d.element;
    bool done = false;
    if constexpr (sum_bytes == 8) {
      if (arguments_.c_is_like_d && output == Element::f64) done = finish_as<Element::f64>();
    } else if (arguments_.c_is_like_d && !arguments_.needs_double) {
      if (output == Element::f32) done = finish_as<Element::f32>();
      if (output == Element::bf16) done = finish_as<Element::bf16>();
      if (output == Element::f16) done = finish_as<Element::f16>();
      if constexpr (std::is_integral_v<Sum>) {
        if (output == Element::i32) done = finish_as<Element::i32>();
      }
    }
    if (done) return;
    for_each_own_sum([&](core::Position at, Sum sum) {
      core::finish_element(epilogue_, at, sum, core::load_c(epilogue_, at));
    });
  }

  POLYGEMM_DEVICE void finish_with_post_ops() const {
    // If they were hoisted out of the loop over strips, the lane's addresses would take registers
    // from the accumulators.
    const int lane = simt::anew(simt::thread_index()) & (simt::lanes - 1);
    const int col = lane % lanes_per_row * width;
    const int height = core::lesser(end_row_ - row_, Atom::m);
    int row = lane / lanes_per_row;
    if (col_ + col >= end_col_ || row >= height) return;
    FusedEpilogue<width> fused(epilogue_, arguments_.post_ops, simt::anew(batch_), col_ + col,
                               end_col_ - col_ - col, arguments_.moves_vectors);
    auto next = fused.load(row_ + row);
    POLYGEMM_UNROLL_BY(1)
    for (; row < height; row += rows_at_once) {
      const auto own = next;
      if (row + rows_at_once < height) next = fused.load(row_ + row + rows_at_once);
      if (row_ + row + Atom::m < end_row_) fused.prefetch(row_ + row + Atom::m);
      fused.finish(own, shared_.load<Vector<Sum, width>>(offset_of(row, col)).items);
    }
    fused.raise_amax();
  }

  POLYGEMM_DEVICE void reduce_strip() const {
    const core::Reducer reduce(arguments_.moduli, batch_);
    const Matrix& d = epilogue_.d;
    if (!arguments_.moves_vectors || col_ + own_col() + width > end_col_) {
      return for_each_own_sum([&](core::Position at, Sum sum) {
        core::store_global(d.data, core::offset_of(d, at), static_cast<std::uint8_t>(reduce(sum)));
      });
    }
    POLYGEMM_UNROLL_BY(1)
    for (int index = 0; index < rows_per_lane && row_ + own_row(index) < end_row_; ++index) {
      const auto sums = shared_.load<Vector<Sum, width>>(offset_of(own_row(index), own_col()));
      std::uint32_t word = 0;
      POLYGEMM_UNROLL
      for (int i = 0; i < width; ++i) word |= reduce(sums.items[i]) << 8 * i;
      const core::Position at{batch_, row_ + own_row(index), col_ + own_col()};
      core::store_global(d.data, core::offset_of(d, at) / width, word);
    }
  }

  [[nodiscard]] static POLYGEMM_DEVICE int own_row(int index) {
    // What followed from its rows would be hoisted out of the loop over strips, and spill on AMD.
    const int lane =
        simt::lanes == 64 ? simt::anew(simt::thread_index()) & (simt::lanes - 1) : simt::lane();
    return lane / lanes_per_row + index * rows_at_once;
  }
  [[nodiscard]] static POLYGEMM_DEVICE int own_col() {
    // With stream-K, a column that was kept through the main loop would not fit the registers.
    const int lane = Geometry::has_stream_k ? simt::anew(simt::thread_index()) & (simt::lanes - 1)
                                            : simt::lane();
    return lane % lanes_per_row * width;
  }

  /// A position beyond D's edge is clamped to the edge.
  [[nodiscard]] POLYGEMM_DEVICE core::Position position_of(int row, int col) const {
    return {batch_, core::lesser(row_ + row, end_row_ - 1), core::lesser(col_ + col, end_col_ - 1)};
  }

  template <class Body>
  POLYGEMM_DEVICE void for_each_own_sum(const Body& body) const {
    POLYGEMM_UNROLL_BY(1)
    for (int index = 0; index < rows_per_lane * width; ++index) {
      const int row = own_row(index / width);
      const int col = own_col() + index % width;
      if (row_ + row >= end_row_ || col_ + col >= end_col_) continue;
      body({batch_, row_ + row, col_ + col}, shared_.load<Sum>(offset_of(row, col)));
    }
  }

  /// Returns false, having stored nothing, if one of the lane's factors is out of range.
  template <Element E>
  [[nodiscard]] POLYGEMM_DEVICE bool finish_as() const {
    const ElementEpilogue<E> element_epilogue{epilogue_};
    if (!is_scaled()) {
      const auto factor = element_epilogue.factor_of(1, 1);
      if (!element_epilogue.is_usable(factor)) return false;
      if (moves_whole_vectors(Atom::m)) {
        finish_vectors(element_epilogue, [&](int /*row*/, int /*col*/) { return factor; });
      } else if (Geometry::is_sparse && epilogue_.d.row_stride == 1) {
        // The sparse operand must come first, so D cannot be transposed and may be column-major.
        finish_columns<simt::lanes / Atom::m>(element_epilogue, factor);
      } else {
        finish_columns<core::lesser(Geometry::warp_n, simt::lanes)>(element_epilogue, factor);
      }
      return true;
    }

    const bool in_vectors = arguments_.moves_vectors && col_ + own_col() + width <= end_col_ &&
                            row_ + Atom::m <= end_row_;
    float row_scales[rows_per_lane];
    float col_scales[width];
    bool usable = true;
    POLYGEMM_UNROLL
    for (int i = 0; i < width; ++i) {
      col_scales[i] = core::scale_of(epilogue_.b_scales, batch_, position_of(0, own_col() + i).col);
    }
    POLYGEMM_UNROLL
    for (int index = 0; index < rows_per_lane; ++index) {
      row_scales[index] =
          core::scale_of(epilogue_.a_scales, batch_, position_of(own_row(index), 0).row);
      POLYGEMM_UNROLL
      for (const float col_scale : col_scales) {
        usable &=
            element_epilogue.is_usable(element_epilogue.factor_of(row_scales[index], col_scale));
      }
    }
    if (!usable) return false;
    if (in_vectors) {
      finish_vectors(element_epilogue, [&](int row, int col) {
        return element_epilogue.factor_of(row_scales[row], col_scales[col]);
      });
      return true;
    }
    for_each_own_sum([&](core::Position at, Sum sum) {
      const auto factor =
          element_epilogue.factor_of(core::scale_of(epilogue_.a_scales, batch_, at.row),
                                     core::scale_of(epilogue_.b_scales, batch_, at.col));
      element_epilogue.finish(at, sum, factor);
    });
    return true;
  }

  /// For edges and unaligned rows. A warp takes `Across` columns at a time, so its stores coalesce.
  template <int Across, Element E, class Factor>
  POLYGEMM_DEVICE void finish_columns(const ElementEpilogue<E>& element_epilogue,
                                      Factor factor) const {
    using Code = typename ElementEpilogue<E>::Code;
    constexpr int down = simt::lanes / Across;
    constexpr int at_once = core::lesser(Atom::m / down, 4);
    // If they were hoisted out of the loop over strips, these addresses would take registers from
    // the accumulators.
    const int lane = simt::anew(simt::lane());
    const int height = core::lesser(end_row_ - row_, Atom::m);
    const int length = core::lesser(end_col_ - col_, Geometry::warp_n);
    POLYGEMM_UNROLL_BY(1)
    for (int col = lane % Across; col < length; col += Across) {
      const core::Position first{batch_, row_ + lane / Across, col_ + col};
      std::int64_t from = core::offset_of(epilogue_.c, first);
      std::int64_t to = core::offset_of(epilogue_.d, first);
      POLYGEMM_UNROLL_BY(1)
      for (int row = lane / Across; row < height; row += at_once * down) {
        Code codes[at_once];
        POLYGEMM_UNROLL
        for (int i = 0; i < at_once; ++i, from += down * epilogue_.c.row_stride) {
          const bool reads_c = epilogue_.beta != 0 && row + i * down < height;
          codes[i] =
              element_epilogue.code_of(shared_.load<Sum>(offset_of(row + i * down, col)), factor,
                                       reads_c ? core::load_global<Code>(epilogue_.c.data, from)
                                               : element_epilogue.negative_zero);
        }
        POLYGEMM_UNROLL
        for (int i = 0; i < at_once; ++i, to += down * epilogue_.d.row_stride) {
          if (row + i * down < height) core::store_global(epilogue_.d.data, to, codes[i]);
        }
      }
    }
  }

  template <Element E, class Factors>
  POLYGEMM_DEVICE void finish_vectors(const ElementEpilogue<E>& element_epilogue,
                                      const Factors& factor_at) const {
    using Code = typename ElementEpilogue<E>::Code;
    using Codes = Vector<Code, width>;
    // Compilers split the store of a vector of narrow codes, but not that of the same bytes as
    // words.
    using Words = std::conditional_t<sizeof(Codes) == 8, std::uint64_t, simt::Chunk>;
    const core::Position first{batch_, row_ + own_row(0), col_ + own_col()};
    const auto store_all = [&](const auto& code_of) {
      Code* to = static_cast<Code*>(epilogue_.d.data) + core::offset_of(epilogue_.d, first);
      POLYGEMM_UNROLL
      for (int index = 0; index < rows_per_lane; ++index) {
        const auto sums = shared_.load<Vector<Sum, width>>(offset_of(own_row(index), own_col()));
        Codes codes;
        POLYGEMM_UNROLL
        for (int i = 0; i < width; ++i) codes.items[i] = code_of(sums.items[i], index, i);
        core::store_global(to, 0, detail::bit_cast<Words>(codes));
        to += epilogue_.d.row_stride * rows_at_once;
      }
    };
    if (epilogue_.beta == 0) {
      return store_all([&](Sum sum, int row, int col) {
        return element_epilogue.code_of(sum, factor_at(row, col));
      });
    }
    // All loads of C come before the stores to D, because the compiler must assume that they alias.
    Codes c[rows_per_lane];
    const Code* from =
        static_cast<const Code*>(epilogue_.c.data) + core::offset_of(epilogue_.c, first);
    POLYGEMM_UNROLL
    for (Codes& codes : c) {
      codes = detail::bit_cast<Codes>(core::load_global<Words>(from, 0));
      from += epilogue_.c.row_stride * rows_at_once;
    }
    store_all([&](Sum sum, int row, int col) {
      return element_epilogue.code_of(sum, factor_at(row, col), c[row].items[col]);
    });
  }

  const Arguments& arguments_;
  const core::Epilogue& epilogue_;
  simt::Shared shared_;
  int batch_;
  int row_;  ///< The first row of the current strip.
  int col_;
  int end_row_;
  int end_col_;
};

}  // namespace polygemm::warp
