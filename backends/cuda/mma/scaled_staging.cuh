// Supplies the block scales to each instruction of sm_120. They are few, so each lane loads its own
// from global memory, a tile ahead. `Ring` stages the codes, and must take the tiles of K in
// ascending order.
#pragma once

#include <cstdint>

#include "backends/common/warp/element_epilogue.hpp"
#include "backends/cuda/lane_maps.hpp"
#include "backends/cuda/mma/blackwell_atoms.cuh"

namespace polygemm::mma {

/// `Depth` terms share a scale, and a tile has `Terms`.
template <class Geometry, class Ring, ScaleEncoding Encoding, int Depth, int Terms>
class ScaledStaging : public Ring {
  using Atom = typename Geometry::Atom;
  static constexpr int a_sets = Geometry::warp_m / simt::lanes;
  static constexpr int sets = a_sets + Geometry::warp_n / simt::lanes;
  static constexpr int per_tile = Terms / Depth;
  static constexpr int per_step = per_tile / Atom::steps;
  using Codes = warp::Vector<std::uint32_t, per_tile / 4>;

 public:
  POLYGEMM_DEVICE ScaledStaging(const typename Ring::Arguments& arguments,
                                const warp::BlockTile& tile, simt::Shared shared)
      : Ring(arguments, tile, shared), left_(core::ceil_div(arguments.terms, Depth)) {
    POLYGEMM_UNROLL
    for (int set = 0; set < sets; ++set) {
      const bool of_a = set < a_sets;
      const core::BlockScales& scales = of_a ? arguments.a_blocks : arguments.b_blocks;
      const warp::TileRows& rows = of_a ? tile.a : tile.b;
      const int first =
          of_a ? simt::warp() / Geometry::warps_n * Geometry::warp_m + set * simt::lanes
               : simt::warp() % Geometry::warps_n * Geometry::warp_n + (set - a_sets) * simt::lanes;
      // Rows past the edge repeat the last one.
      const int row =
          rows.first + core::lesser(first + cuda::row_of_scales(simt::lane()), rows.count - 1);
      next_[set] = static_cast<const std::byte*>(scales.data) + tile.batch * scales.batch_stride +
                   row * scales.row_stride;
    }
  }

  POLYGEMM_DEVICE void start() {
    load_scales();
    Ring::start();
    take_scales();
  }

  POLYGEMM_DEVICE void at(int tick) {
    if (tick == 0 && left_ > 0) load_scales();
    Ring::at(tick);
    if (tick == Geometry::ticks - 1) take_scales();
  }

  POLYGEMM_DEVICE void multiply(typename Atom::Sums& sums, const simt::Chunk& a,
                                const simt::Chunk& b, warp::Turn turn, warp::Place atom) const {
    const int byte = turn.step * per_step;
    const auto operand = [&](int set, int lanes) {
      return ScaleOperand{own_[set].items[byte / 4], static_cast<std::uint16_t>(byte % 4),
                          static_cast<std::uint16_t>(lanes)};
    };
    POLYGEMM_UNROLL
    for (int half = 0; half < 2; ++half) {
      Atom::multiply_half(sums + 4 * half, a.words, b.words + 2 * half,
                          operand(atom.row / 2, atom.row % 2),
                          operand(a_sets + atom.col / 2, atom.col % 2 * 2 + half));
    }
  }

  POLYGEMM_DEVICE void settle(
      typename Atom::Sums (& /*sums*/)[Geometry::atoms_m][Geometry::atoms_n]) const {}

 private:
  POLYGEMM_DEVICE void load_scales() {
    POLYGEMM_UNROLL
    for (int set = 0; set < sets; ++set) {
      coming_[set] = core::load_global<Codes>(next_[set], 0);
      next_[set] += per_tile;
    }
  }

  /// Padding may hold a NaN, so the scales past the end of K become ones.
  POLYGEMM_DEVICE void take_scales() {
    constexpr std::uint32_t ones = Encoding == ScaleEncoding::e8m0 ? 0x7f7f7f7f : 0x38383838;
    POLYGEMM_UNROLL
    for (int word = 0; word < per_tile / 4; ++word) {
      const int bytes = core::greater(left_ - 4 * word, 0);
      const std::uint32_t inside = bytes >= 4 ? ~0U : (1U << 8 * bytes) - 1;
      POLYGEMM_UNROLL
      for (int set = 0; set < sets; ++set)
        own_[set].items[word] = (coming_[set].items[word] & inside) | (ones & ~inside);
    }
    left_ -= per_tile;
  }

  int left_;  ///< The scales left in a row, from those that are taken next.
  const std::byte* next_[sets];
  Codes coming_[sets];
  Codes own_[sets];
};

}  // namespace polygemm::mma
