// Staging policies that also apply block scales. The scales are few, and few lanes share each, so
// each lane loads its own straight from global memory, well before it needs them.
#pragma once

#include <cstdint>

#include "backends/hip/mfma/staging.hpp"

namespace polygemm::mfma {

template <class Geometry>
class ScaleWalk {
 public:
  POLYGEMM_DEVICE explicit ScaleWalk(const warp::Arguments& arguments)
      : last_((arguments.depth - 1) / Geometry::tile_k), tile_(last_) {}

  /// The tiles of K in the staging's order: the last, and then the others.
  POLYGEMM_DEVICE int next_tile() {
    const int tile = tile_;
    tile_ = tile == last_ ? 0 : tile + 1;
    return tile;
  }

  /// The warp's first row and column within the block's tile.
  static POLYGEMM_DEVICE int first_row() {
    return simt::warp() / Geometry::warps_n * Geometry::warp_m;
  }
  static POLYGEMM_DEVICE int first_col() {
    return simt::warp() % Geometry::warps_n * Geometry::warp_n;
  }

 private:
  int last_;
  int tile_;
};

/// Sums each tile of K from zero, and adds that to the totals times its FP32 scales. An atom's
/// addition is delayed until its first instruction of the next tile, so that it never waits for the
/// matrix core. The loop has no time to spare, so a range check has made sure that the scales'
/// products are normal numbers.
template <class Geometry, bool ColumnsShareScales>
class PromotingStaging : public RegisterStaging<Geometry> {
  using Base = RegisterStaging<Geometry>;
  using Walk = ScaleWalk<Geometry>;
  using Atom = typename Geometry::Atom;
  using Sums = typename Atom::Sums;
  static constexpr int atoms_m = Geometry::atoms_m;
  static constexpr int atoms_n = Geometry::atoms_n;
  static constexpr int own_cols = ColumnsShareScales ? 1 : atoms_n * Atom::run;
  static_assert(Atom::runs == 1 && Atom::parts == 2, "promotions must end in the first quarter");

 public:
  POLYGEMM_DEVICE PromotingStaging(const warp::Arguments& arguments, const warp::BlockTile& tile,
                                   simt::Shared shared)
      : Base(arguments, tile, shared),
        walk_(arguments),
        a_(first_of(arguments.a_blocks, tile.batch, tile.a.first)),
        b_(first_of(arguments.b_blocks, tile.batch, tile.b.first)),
        a_stride_(arguments.a_blocks.col_stride * std::int64_t{sizeof(float)}),
        b_stride_(arguments.b_blocks.col_stride * std::int64_t{sizeof(float)}) {}

  POLYGEMM_DEVICE void at(int tick) {
    if (tick == 0) load_scales();
    Base::at(tick);
  }

  POLYGEMM_DEVICE void multiply(Sums& totals, const typename Atom::A& a, const typename Atom::B& b,
                                warp::Turn turn, warp::Place atom) {
    if (turn.step == 0 && turn.part == 0) promote(totals, atom);
    if (turn.step == 1 && turn.part == 1) make_factors(atom);
    Atom::multiply(partial_[atom.row][atom.col], a, b, turn);
  }

  POLYGEMM_DEVICE void settle(Sums (&totals)[atoms_m][atoms_n]) {
    POLYGEMM_UNROLL
    for (int index = 0; index < atoms_m * atoms_n; ++index) {
      const warp::Place atom{index / atoms_n, index % atoms_n};
      promote(totals[atom.row][atom.col], atom);
    }
  }

 private:
  static POLYGEMM_DEVICE const std::byte* first_of(const core::BlockScales& scales, int batch,
                                                   int row) {
    return static_cast<const std::byte*>(scales.data) +
           (batch * scales.batch_stride + row) * sizeof(float);
  }

  POLYGEMM_DEVICE void load_scales() {
    const int tile = walk_.next_tile();
    const warp::Place own = Atom::place_of(0);
    POLYGEMM_UNROLL
    for (int atom = 0; atom < atoms_m; ++atom) {
      const int row = Walk::first_row() + own.row + atom * Atom::m;
      rows_[atom] =
          simt::buffer_load<float>(a_ + tile * a_stride_, whole_buffer, row * sizeof(float));
    }
    POLYGEMM_UNROLL
    for (int index = 0; index < own_cols; ++index) {
      const int col = ColumnsShareScales ? 0
                                         : Walk::first_col() + own.col +
                                               index / Atom::run * Atom::n + index % Atom::run;
      cols_[index] =
          simt::buffer_load<float>(b_ + tile * b_stride_, whole_buffer, col * sizeof(float));
    }
  }

  /// The products of the scales hide behind an iteration's last quarter, and the additions behind
  /// the next one's first.
  POLYGEMM_DEVICE void make_factors(warp::Place atom) {
    POLYGEMM_UNROLL
    for (int i = 0; i < Atom::run; ++i)
      factors_[atom.row][atom.col][i] =
          rows_[atom.row] * cols_[(atom.col * Atom::run + i) % own_cols];
  }

  POLYGEMM_DEVICE void promote(Sums& totals, warp::Place atom) {
    Sums& partial = partial_[atom.row][atom.col];
    POLYGEMM_UNROLL
    for (int i = 0; i < Atom::run; ++i)
      totals[i] = fmaf(partial[i], factors_[atom.row][atom.col][i], totals[i]);
    partial = Sums{};
  }

  Walk walk_;
  const std::byte* a_;
  const std::byte* b_;
  std::int64_t a_stride_;  ///< In bytes.
  std::int64_t b_stride_;
  float rows_[atoms_m] = {};
  float cols_[own_cols] = {};
  Sums partial_[atoms_m][atoms_n] = {};
  float factors_[atoms_m][atoms_n][Atom::run] = {};
};

/// Hands each instruction its E8M0 scales. An instruction covers two blocks of 32 along K, and the
/// atom's order of K is then the hardware's own. The first 32 lanes supply the scales of the first
/// block and the others those of the second, although with 8-bit elements every lane holds half of
/// each.
template <class Geometry, class Mfma>
class MxStaging : public RegisterStaging<Geometry> {
  using Base = RegisterStaging<Geometry>;
  using Walk = ScaleWalk<Geometry>;
  using Atom = typename Geometry::Atom;
  static constexpr int atoms_m = Geometry::atoms_m;
  static constexpr int atoms = atoms_m + Geometry::atoms_n;
  /// A row's scales for one tile.
  using Codes = core::CodeOfSize<Atom::groups * Atom::steps * Atom::parts>;

 public:
  POLYGEMM_DEVICE MxStaging(const warp::Arguments& arguments, const warp::BlockTile& tile,
                            simt::Shared shared)
      : Base(arguments, tile, shared),
        walk_(arguments),
        last_scales_((arguments.depth - 1) % Geometry::tile_k / (Geometry::tile_k / sizeof(Codes)) +
                     1) {
    POLYGEMM_UNROLL
    for (int atom = 0; atom < atoms; ++atom) {
      const bool of_a = atom < atoms_m;
      const core::BlockScales& scales = of_a ? arguments.a_blocks : arguments.b_blocks;
      const warp::TileRows& rows = of_a ? tile.a : tile.b;
      const int first = of_a ? Walk::first_row() + atom * Atom::m
                             : Walk::first_col() + (atom - atoms_m) * Atom::n;
      const int row = core::lesser(first + simt::lane() % Atom::side, rows.count - 1);
      offsets_[atom] = row * static_cast<std::uint32_t>(scales.row_stride);
      (of_a ? a_ : b_) = static_cast<const std::byte*>(scales.data) +
                         tile.batch * scales.batch_stride + rows.first * scales.row_stride;
    }
  }

  POLYGEMM_DEVICE void start() {
    load_scales();
    Base::start();
    // Padding may hold a NaN, so the scales past the end of K become ones.
    constexpr auto ones = static_cast<Codes>(0x7f7f7f7f7f7f7f7f);
    const Codes inside = static_cast<Codes>(~Codes{0}) >> 8 * (sizeof(Codes) - last_scales_);
    POLYGEMM_UNROLL
    for (Codes& codes : coming_) codes = (codes & inside) | (ones & ~inside);
    take_scales();
  }

  POLYGEMM_DEVICE void at(int tick) {
    if (tick == 0) load_scales();
    Base::at(tick);
    if (tick == Geometry::ticks - 1) take_scales();
  }

  POLYGEMM_DEVICE void multiply(typename Atom::Sums& sums, const typename Atom::A& a,
                                const typename Atom::B& b, warp::Turn turn,
                                warp::Place atom) const {
    const int shift = 8 * Atom::groups * (turn.step * Atom::parts + turn.part);
    simt::scaled_mfma<Mfma>(Atom::operand_of(b, turn.part), Atom::operand_of(a, turn.part), sums,
                            static_cast<std::uint32_t>(own_[atoms_m + atom.col] >> shift),
                            static_cast<std::uint32_t>(own_[atom.row] >> shift));
  }

  POLYGEMM_DEVICE void settle(typename Atom::Sums (& /*sums*/)[atoms_m][Geometry::atoms_n]) const {}

 private:
  POLYGEMM_DEVICE void load_scales() {
    const int tile = walk_.next_tile();
    POLYGEMM_UNROLL
    for (int atom = 0; atom < atoms; ++atom) {
      coming_[atom] = simt::buffer_load<Codes>((atom < atoms_m ? a_ : b_) + tile * sizeof(Codes),
                                               whole_buffer, offsets_[atom]);
    }
  }

  POLYGEMM_DEVICE void take_scales() {
    POLYGEMM_UNROLL
    for (int atom = 0; atom < atoms; ++atom)
      own_[atom] = coming_[atom] >> simt::lane() / Atom::side * 8;
  }

  Walk walk_;
  unsigned last_scales_;  ///< The number of scales in the last tile of K.
  const std::byte* a_ = nullptr;
  const std::byte* b_ = nullptr;
  std::uint32_t offsets_[atoms] = {};
  Codes coming_[atoms] = {};
  Codes own_[atoms] = {};  ///< Shifted so that the lane's first is lowest.
};

}  // namespace polygemm::mfma
