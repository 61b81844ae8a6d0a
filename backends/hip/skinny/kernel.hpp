// The weight-only kernel, for a GPU and for the emulator alike: BF16 activations times narrow
// weights, which it reads as they are stored.
//
// Tile    Its waves lie side by side, and each takes all the rows of activations. So every weight
//         is loaded and widened by one lane, and never passes through LDS.
// Step    The block stores 128 terms of its activations in LDS, and each wave widens its weights.
//         The loads of the next tile of K start in the registers that this frees. One barrier
//         follows, and then the matrix instructions, while another block's waves widen.
// Range   A scale of one byte may be NaN, or take a weight out of BF16's normal range. And gfx90a
//         would flush the products of tiny numbers. The loop notes such columns and rows, and their
//         sums are then computed again in double, and rounded to FP32.
#pragma once

#include <cstdint>

#include "backends/common/warp/epilogue.hpp"
#include "backends/hip/skinny/activations.hpp"
#include "backends/hip/skinny/weights.hpp"
#include "backends/hip/wave/atom.hpp"
#include "core/steps/portable/source.hpp"

namespace polygemm::skinny::amd {

/// What `warp::Geometry` and the epilogue ask of an atom. The instruction gets the activations
/// first, so a lane's sums lie down the column whose weights it widens, and share their scale.
struct SumsAtom {
  using Sum = float;
  using Sums = simt::Registers<float, 4>;
  static constexpr int m = atom_side;
  static constexpr int n = atom_side;
  static constexpr int element_bytes = 2;
  static constexpr int steps = 1;
  static constexpr int parts = 1;
  static constexpr int run = 1;
  static constexpr int runs = 4;

  static POLYGEMM_DEVICE warp::Place place_of(int index) {
    return {lane_group() * runs + index, simt::lane() % n};
  }
};

template <int Index>
class Kernel {
  static constexpr Instance instance = instances[Index];
  static constexpr bool folds = instance.folds();
  static constexpr int tile_k = instance.tile_k();
  static constexpr int bits = instance.bits();
  static constexpr float gain = 1 << instance.lowered_bits();
  using Geometry = warp::Geometry<SumsAtom, instance.block>;
  using Epilogue = warp::WarpEpilogue<Geometry>;
  using Mfma = wave::Instruction<instance.instruction>;
  using OwnActivations = Activations<Index, Geometry>;
  using OwnWeights = Weights<Index, Geometry>;
  using Sums = Epilogue::Sums;
  static constexpr int atoms_m = Geometry::atoms_m;
  static constexpr int atoms_n = Geometry::atoms_n;
  using RowOfSums = SumsAtom::Sums[atoms_n];
  static constexpr int sum_count = atoms_m * atoms_n * SumsAtom::runs;

 public:
  using Arguments = warp::Arguments;
  static constexpr int threads = Geometry::threads;
  static constexpr int per_processor = Geometry::per_processor;
  static constexpr int shared_bytes =
      core::greater(OwnActivations::shared_bytes, Epilogue::shared_bytes);

  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    if (!core::holds(arguments.predicate)) return;
    const warp::BlockTile tile = warp::tile_of_block(arguments);
    Sums sums = {};
    if (tile.depth > 0) multiply(arguments, tile, shared, sums);
    simt::barrier();
    Epilogue(arguments, tile, shared).finish(sums);
  }

 private:
  static POLYGEMM_DEVICE void multiply(const Arguments& arguments, const warp::BlockTile& tile,
                                       simt::Shared shared, Sums& sums) {
    OwnActivations activations(arguments, tile, shared);
    OwnWeights weights(arguments, tile);
    activations.cut();
    weights.cut();
    POLYGEMM_UNROLL_BY(1)
    for (int left = wave::in_scalar_register(tile.depth); left > 0; left -= tile_k) {
      POLYGEMM_UNROLL
      for (int step = 0; step < instance.steps; ++step)
        multiply_step(step, activations, weights, sums);
      activations.advance();
      weights.advance();
    }
    POLYGEMM_UNROLL
    for (int atom = 0; atom < atoms_m * atoms_n; ++atom)
      sums[atom / atoms_n][atom % atoms_n] *= gain;
    if constexpr (instance.flushes) {
      activations.mark_tiny_rows();
      simt::barrier();
    }
    if constexpr (folds || instance.flushes)
      repair(arguments, tile, activations, weights.odd_atoms(), sums);
  }

  /// A *tick* multiplies one atom of activations in one turn, and widens its share of the weights
  /// of the next turn. The compiler would otherwise put all the widening first.
  static POLYGEMM_DEVICE void multiply_step(int step, OwnActivations& activations,
                                            OwnWeights& weights, Sums& sums) {
    constexpr int ticks = step_turns * atoms_m;
    constexpr int ticks_ahead = 2;  // For a read of LDS.
    constexpr int pieces = 2 * atoms_n;
    simt::Chunk terms[ticks];
    simt::Chunk widened[step_turns][atoms_n] = {};
    const auto read = [&](int tick) {
      terms[tick] = activations.read(tick % atoms_m, tick / atoms_m);
    };
    const auto widen = [&](int turn, int first, int end) {
      POLYGEMM_UNROLL
      for (int piece = first; piece < end; ++piece) {
        const FourWeights four = weights.widen(piece / 2, turn, piece % 2);
        widened[turn][piece / 2][piece % 2 * 2] = four[0];
        widened[turn][piece / 2][piece % 2 * 2 + 1] = four[1];
      }
    };
    activations.stage(step);
    weights.take(step);
    // A tile of one step cannot wait for its registers to be free, and loads into others.
    if constexpr (instance.steps == 1) weights.load(step);
    simt::hold_schedule();
    simt::barrier();
    POLYGEMM_UNROLL
    for (int tick = 0; tick < ticks_ahead; ++tick) read(tick);
    simt::hold_schedule();
    widen(0, 0, pieces);
    Sums unscaled = {};
    POLYGEMM_UNROLL
    for (int tick = 0; tick < ticks; ++tick) {
      const int turn = tick / atoms_m;
      const int row = tick % atoms_m;
      simt::hold_schedule();
      if (tick + ticks_ahead < ticks) read(tick + ticks_ahead);
      multiply_atoms(terms[tick], widened[turn], (folds ? sums : unscaled)[row]);
      if (turn + 1 < step_turns) {
        widen(turn + 1, row * pieces / atoms_m, (row + 1) * pieces / atoms_m);
      } else if (row > 0) {
        promote(unscaled[row - 1], weights, sums[row - 1]);
      } else if (instance.steps > 1) {
        weights.load(step);
      }
    }
    promote(unscaled[atoms_m - 1], weights, sums[atoms_m - 1]);
    simt::hold_schedule();
  }

  static POLYGEMM_DEVICE void multiply_atoms(simt::Chunk terms,
                                             const simt::Chunk (&widened)[atoms_n],
                                             RowOfSums& sums) {
    using Atom = wave::Atom<Mfma>;
    POLYGEMM_UNROLL
    for (int part = 0; part < Atom::parts; ++part) {
      POLYGEMM_UNROLL
      for (int col = 0; col < atoms_n; ++col)
        simt::mfma<Mfma>(Atom::operand_of({{terms}}, part),
                         Atom::operand_of({{widened[col]}}, part), sums[col]);
    }
  }

  static POLYGEMM_DEVICE void promote(const RowOfSums& unscaled, const OwnWeights& weights,
                                      RowOfSums& sums) {
    if constexpr (folds) return;
    POLYGEMM_UNROLL
    for (int col = 0; col < atoms_n; ++col) {
      POLYGEMM_UNROLL
      for (int run = 0; run < SumsAtom::runs; ++run)
        sums[col][run] = fmaf(unscaled[col][run], weights.scale(col), sums[col][run]);
    }
  }

  /// One of a lane's sums: the row and the column of its atom, and its place in that.
  struct Slot {
    int row;
    int col;
    int run;
  };

  static POLYGEMM_DEVICE Slot slot_of(int index) {
    const int atom = index / SumsAtom::runs;
    return {atom / atoms_n, atom % atoms_n, index % SumsAtom::runs};
  }

  static POLYGEMM_DEVICE void repair(const Arguments& arguments, const warp::BlockTile& tile,
                                     const OwnActivations& activations, std::uint32_t odd_atoms,
                                     Sums& sums) {
    bool is_exact = odd_atoms == 0;
    for (int row = simt::lane(); row < Geometry::tile_m; row += simt::lanes)
      is_exact &= !activations.is_tiny(row);
    if (simt::in_all_lanes(is_exact)) return;
    // A rolled loop keeps one copy of the sum. Registers cannot be indexed, so each is selected by
    // comparisons.
    POLYGEMM_UNROLL_BY(1)
    for (int index = 0; index < sum_count; ++index) {
      const Slot slot = slot_of(index);
      const int row = slot.row * atom_side + SumsAtom::place_of(slot.run).row;
      const int col = OwnWeights::row_of(slot.col);
      const bool is_due = (activations.is_tiny(row) || (odd_atoms >> slot.col & 1) != 0) &&
                          row < tile.a.count && col < tile.b.count;
      const auto sum = static_cast<float>(is_due ? exact_sum(arguments, tile, row, col) : 0);
      POLYGEMM_UNROLL
      for (int known = 0; known < sum_count; ++known) {
        const Slot to = slot_of(known);
        SumsAtom::Sums& atom = sums[to.row][to.col];
        atom[to.run] = is_due && known == index ? sum : atom[to.run];
      }
    }
  }

  static POLYGEMM_DEVICE double exact_sum(const Arguments& arguments, const warp::BlockTile& tile,
                                          int row, int col) {
    constexpr int per_byte = 8 / bits;
    constexpr int block_depth = instance.weights.block.depth;
    const std::byte* const activations = tile.a.data + row * arguments.a.row_stride_bytes;
    const std::byte* const weights =
        OwnWeights::rows_of(tile).data + col * arguments.b.row_stride_bytes;
    core::BlockScales scales = arguments.b_blocks;
    scales.encoding = instance.weights.scale;
    double sum = 0;
    POLYGEMM_UNROLL_BY(1)
    for (int first = 0; first < tile.depth; first += block_depth) {
      const double scale =
          core::scale_of(scales, {tile.split.batch, tile.b.first + col, tile.split.first + first});
      POLYGEMM_UNROLL_BY(1)
      for (int k = first; k < core::lesser(first + block_depth, tile.depth); ++k) {
        const float activation = warp::ElementEpilogue<Element::bf16>::widened(
            core::load_global<std::uint16_t>(activations, k));
        const int code = core::load_global<std::uint8_t>(weights, k / per_byte) >> k % per_byte * 4;
        const double weight = detail::decode(instance.weights.element, code & ((1 << bits) - 1));
        sum = fma(static_cast<double>(activation), weight * scale, sum);
      }
    }
    return sum;
  }
};

}  // namespace polygemm::skinny::amd
