// A shorter epilogue for the commonest narrow products: a whole tile of an f16 or bf16 D, with no
// C and no post-ops. It gives the bits of `warp::WarpEpilogue`, but rounds before the sums pass
// through LDS. So half as many bytes go that way, and each lane stores 16 of them, in whole lines
// of the cache.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "backends/common/warp/stream_k.hpp"
#include "backends/hip/wave/scaling.hpp"

namespace polygemm::wave {

template <class Geometry>
class HalfEpilogue {
  using Atom = typename Geometry::Atom;
  using Floats = simt::Registers<float, Atom::run>;
  using Pairs = simt::Registers<std::uint32_t, 2>;
  static constexpr int rows_at_once = simt::lanes / chunks_per_slot;

 public:
  POLYGEMM_DEVICE HalfEpilogue(const core::Epilogue& epilogue, core::Position corner,
                               simt::Shared shared)
      : d_(epilogue.d), corner_(corner), shared_(shared) {
    const auto alpha = static_cast<float>(epilogue.alpha);
    POLYGEMM_UNROLL
    for (int atom = 0; atom < Geometry::atoms_m; ++atom) rows_[atom] = 1;
    POLYGEMM_UNROLL
    for (Floats& scales : cols_) scales = Floats{} + 1;
    if (epilogue.a_scales.data != nullptr) {
      POLYGEMM_UNROLL
      for (int atom = 0; atom < Geometry::atoms_m; ++atom)
        rows_[atom] = core::scale_of(epilogue.a_scales, corner.batch,
                                     corner.row + atom * Atom::m + own().row);
    }
    if (epilogue.b_scales.data != nullptr) {
      POLYGEMM_UNROLL
      for (int index = 0; index < Geometry::atoms_n * Atom::run; ++index) {
        const int atom = index / Atom::run;
        cols_[atom][index % Atom::run] =
            core::scale_of(epilogue.b_scales, corner.batch,
                           corner.col + atom * Atom::n + own().col + index % Atom::run);
      }
    }
    POLYGEMM_UNROLL
    for (float& factor : rows_) factor *= alpha;
  }

  /// Whether every factor in the wave is a normal number, which the least and the largest show.
  [[nodiscard]] POLYGEMM_DEVICE bool is_usable() const {
    Range of_rows;
    Range of_cols;
    POLYGEMM_UNROLL
    for (const float factor : rows_) of_rows.add(factor);
    POLYGEMM_UNROLL
    for (int index = 0; index < Geometry::atoms_n * Atom::run; ++index)
      of_cols.add(cols_[index / Atom::run][index % Atom::run]);
    return simt::in_all_lanes(core::is_normal(of_rows.least) &&
                              core::is_normal(of_rows.least * of_cols.least) &&
                              core::is_normal(of_rows.most * of_cols.most));
  }

  template <bool IsF16>
  POLYGEMM_DEVICE void finish(const WaveSums<Geometry>& sums) const {
    const int row = lane_ / chunks_per_slot;
    const int col = lane_ % chunks_per_slot * 2 * Atom::run;
    auto* to = static_cast<std::uint16_t*>(d_.data) +
               core::offset_of(d_, {corner_.batch, corner_.row + row, corner_.col + col});
    POLYGEMM_UNROLL
    for (int strip = 0; strip < Geometry::atoms_m; ++strip) {
      POLYGEMM_UNROLL
      for (int atom = 0; atom < Geometry::atoms_n; ++atom) {
        const Floats values = cols_[atom] * rows_[strip] * sums[strip][atom];
        shared_.store(offset_of(own().row, atom * Atom::n + own().col),
                      Pairs{simt::to_half_pair<IsF16>(values[0], values[1]),
                            simt::to_half_pair<IsF16>(values[2], values[3])});
      }
      simt::warp_barrier();
      POLYGEMM_UNROLL
      for (int before = 0; before < Atom::m;
           before += rows_at_once, to += rows_at_once * d_.row_stride) {
        const auto low = shared_.load<Pairs>(offset_of(before + row, col));
        const auto high = shared_.load<Pairs>(offset_of(before + row, col + Atom::run));
        core::store_global(to, 0, simt::Chunk{low[0], low[1], high[0], high[1]});
      }
      simt::warp_barrier();
    }
  }

 private:
  struct Range {
    float least = HUGE_VALF;
    float most = 0;

    POLYGEMM_DEVICE void add(float value) {
      least = fminf(least, fabsf(value));
      most = fmaxf(most, fabsf(value));
    }
  };

  [[nodiscard]] POLYGEMM_DEVICE warp::Place own() const {
    return {lane_ % Atom::side, lane_ / Atom::side * Atom::run};
  }

  /// Sixteen rows are written at once, and two or four are read at once.
  [[nodiscard]] POLYGEMM_DEVICE int offset_of(int row, int col) const {
    return simt::same_in_warp(simt::warp()) * warp::WarpEpilogue<Geometry>::strip_bytes +
           row * slot_bytes + (col * 2 ^ (row ^ (row >> 1 & 1)) * int{sizeof(Pairs)});
  }

  const Matrix& d_;
  core::Position corner_;
  simt::Shared shared_;
  /// If it were the main loop's, all that follows from it would hold registers there.
  int lane_ = simt::anew(simt::thread_index()) & (simt::lanes - 1);
  float rows_[Geometry::atoms_m] = {};  ///< With alpha.
  Floats cols_[Geometry::atoms_n] = {};
};

/// Returns false, having stored nothing, unless the wave's tile suits `HalfEpilogue`.
template <class Geometry>
POLYGEMM_DEVICE bool finish_in_halves(const warp::Arguments& arguments, const warp::BlockTile& tile,
                                      simt::Shared shared, const WaveSums<Geometry>& sums) {
  if constexpr (Geometry::Atom::m != 16 || 2 * Geometry::warp_n != slot_bytes ||
                !std::is_same_v<typename Geometry::Atom::Sum, float>) {
    return false;
  } else {
    const core::Epilogue& epilogue = arguments.epilogue;
    const Element output = epilogue.d.element;
    const int wave = simt::same_in_warp(simt::warp());
    const int row = first_row_of<Geometry, true>(wave);
    const int col = first_row_of<Geometry, false>(wave);
    if ((output != Element::bf16 && output != Element::f16) || epilogue.beta != 0 ||
        arguments.has_post_ops || arguments.needs_double || !arguments.moves_vectors ||
        row + Geometry::warp_m > tile.a.count || col + Geometry::warp_n > tile.b.count ||
        (Geometry::has_stream_k && warp::is_a_part(arguments)))
      return false;
    const HalfEpilogue<Geometry> halves(
        epilogue, {tile.batch, tile.a.first + row, tile.b.first + col}, shared);
    if (!halves.is_usable()) return false;
    output == Element::f16 ? halves.template finish<true>(sums)
                           : halves.template finish<false>(sums);
    return true;
  }
}

}  // namespace polygemm::wave
