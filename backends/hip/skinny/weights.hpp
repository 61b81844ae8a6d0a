// A wave's weights, on their way from memory through its registers to the matrix instruction.
//
// Lane l loads row l % 16 of each atom, and the four groups of lanes take neighbouring chunks of
// it. Any order of K serves if the activations share it, so the weights need no special layout.
#pragma once

#include <cstdint>

#include "backends/hip/skinny/decoders.hpp"
#include "backends/hip/skinny/sources.hpp"
#include "core/steps/unflushed_range.hpp"
#include "polygemm/detail/scale_codec.hpp"

namespace polygemm::skinny::amd {

template <int Index, class Geometry>
class Weights {
  static constexpr Instance instance = instances[Index];
  static constexpr Element element = instance.weights.element;
  static constexpr ScaleEncoding encoding = instance.weights.scale;
  static constexpr bool converts = instance.converts;
  static constexpr int bits = instance.bits();
  static constexpr int steps = instance.steps;
  static constexpr int atoms = Geometry::atoms_n;
  static constexpr int step_bytes = step_depth * bits / 8;
  static constexpr int chunks = step_bytes / (lane_groups * core::chunk_bytes);

  /// Under these scales, every weight is zero, or a normal number that is not flushed.
  static constexpr detail::ElementTraits traits = detail::traits(element);
  static constexpr std::uint32_t least_e8m0 =
      detail::e8m0_bias + traits.bias + traits.fraction_bits - 1 +
      (instance.flushes ? core::weight_quantum_exponent : -126);
  static constexpr std::uint32_t most_e8m0 = detail::e8m0_bias + 127 - (traits.bias + 1);

 public:
  /// Loads the last tile of K.
  POLYGEMM_DEVICE Weights(const warp::Arguments& arguments, const warp::BlockTile& tile)
      : source_(arguments.b, rows_of(tile), core::ceil_div(tile.depth, 8 / bits)),
        scales_(arguments.b_blocks, tile) {
    POLYGEMM_UNROLL
    for (int atom = 0; atom < atoms; ++atom) {
      scale_offsets_[atom] = scales_.offset_of(row_of(atom));
      POLYGEMM_UNROLL
      for (int step = 0; step < steps; ++step) {
        Loaded& own = loaded_[step][atom];
        POLYGEMM_UNROLL
        for (int chunk = 0; chunk < chunks; ++chunk)
          own.codes[chunk] = source_.load_last(place_of(step, atom, chunk));
        own.scales = scales_.load_last(step, scale_offsets_[atom]);
      }
    }
  }

  /// Puts zeros beyond the end of K, which waits for the first loads.
  POLYGEMM_DEVICE void cut() {
    POLYGEMM_UNROLL
    for (int index = 0; index < steps * atoms * chunks; ++index) {
      const int step = index / (atoms * chunks);
      const int atom = index / chunks % atoms;
      simt::Chunk& codes = loaded_[step][atom].codes[index % chunks];
      codes = source_.cut(codes, place_of(step, atom, index % chunks));
    }
  }

  /// Makes a step the current one, and notes its odd scales.
  POLYGEMM_DEVICE void take(int step) {
    POLYGEMM_UNROLL
    for (int atom = 0; atom < atoms; ++atom) {
      Loaded& own = current_[atom] = loaded_[step][atom];
      own.scales = scales_.codes_in(own.scales);
      if constexpr (!instance.folds()) own.scales = simt::here(own.scales);
      if constexpr (instance.folds())
        oddities_[atom] = simt::here(joined_oddity(oddities_[atom], own));
    }
  }

  /// Starts to load a step of the next tile.
  POLYGEMM_DEVICE void load(int step) {
    POLYGEMM_UNROLL
    for (int atom = 0; atom < atoms; ++atom) {
      Loaded& own = loaded_[step][atom];
      POLYGEMM_UNROLL
      for (int chunk = 0; chunk < chunks; ++chunk)
        own.codes[chunk] =
            simt::buffer_load(source_.tile(), source_.offset_of(place_of(step, atom, chunk)));
      own.scales = scales_.load(step, scale_offsets_[atom]);
    }
  }

  /// Half of the lane's weights of one turn of the current step.
  [[nodiscard]] POLYGEMM_DEVICE FourWeights widen(int atom, int turn, int half) const {
    return simt::here(half == 0 ? widen<0>(current_[atom], turn) : widen<1>(current_[atom], turn));
  }

  /// The FP32 scale of the lane's row in the current step.
  [[nodiscard]] POLYGEMM_DEVICE float scale(int atom) const {
    return detail::bit_cast<float>(current_[atom].scales);
  }

  POLYGEMM_DEVICE void advance() {
    source_.advance();
    scales_.advance();
  }

  /// A bit for each atom in which the lane's row had a scale that could not be folded exactly.
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t odd_atoms() const {
    std::uint32_t odd = 0;
    if constexpr (instance.folds()) {
      POLYGEMM_UNROLL
      for (int atom = 0; atom < atoms; ++atom) {
        const bool is_odd = encoding == ScaleEncoding::e8m0
                                ? oddities_[atom] > most_e8m0 - least_e8m0
                                : (oddities_[atom] & 0x8080) != 0;
        odd |= (is_odd ? 1U : 0U) << atom;
      }
      // The groups have different blocks of a row.
      odd |= simt::shuffle_xor(odd, atom_side);
      odd |= simt::shuffle_xor(odd, 2 * atom_side);
    }
    return odd;
  }

  /// The tile's rows. `TileRows` takes the terms before a split to have a byte each.
  static POLYGEMM_DEVICE warp::TileRows rows_of(const warp::BlockTile& tile) {
    warp::TileRows rows = tile.b;
    if constexpr (bits == 4) rows.data -= tile.split.first / 2;
    return rows;
  }

  static POLYGEMM_DEVICE int row_of(int atom) {
    return simt::warp() * Geometry::warp_n + atom * atom_side + simt::lane() % atom_side;
  }

 private:
  struct Loaded {
    simt::Chunk codes[chunks];
    std::uint32_t scales;
  };

  static POLYGEMM_DEVICE wave::LinePlace place_of(int step, int atom, int chunk) {
    return {row_of(atom),
            step * step_bytes + (chunk * lane_groups + lane_group()) * core::chunk_bytes};
  }

  /// The scale of one byte that covers a turn.
  static POLYGEMM_DEVICE std::uint32_t scale_in(const Loaded& own, int turn) {
    // Device code would read the member itself from memory.
    constexpr Instance known = instance;
    const int block = known.eight_of(turn, 0) * turn_terms / known.weights.block.depth;
    return own.scales >> 8 * block & 0xff;
  }

  template <int Half>
  static POLYGEMM_DEVICE FourWeights widen(const Loaded& own, int turn) {
    const std::uint32_t codes =
        bits == 4 ? own.codes[0][turn] : own.codes[turn * chunks / step_turns][turn % 2 * 2 + Half];
    if constexpr (encoding == ScaleEncoding::ue4m3) {
      return widen_nvfp4<converts, Half>(codes, scale_in(own, turn));
    } else if constexpr (encoding == ScaleEncoding::e8m0 && bits == 4) {
      return widen_mxfp4<converts, Half>(codes, scale_in(own, turn));
    } else if constexpr (encoding == ScaleEncoding::e8m0) {
      return widen_mxfp8<converts>(codes, scale_in(own, turn));
    } else if constexpr (bits == 4) {
      return widen_i4<Half>(codes);
    } else {
      return widen_bytes<element, converts>(codes);
    }
  }

  static POLYGEMM_DEVICE std::uint32_t joined_oddity(std::uint32_t oddity, const Loaded& own) {
    // A NaN carries into the top bit of its byte.
    if constexpr (encoding == ScaleEncoding::ue4m3)
      return oddity | own.scales | (own.scales + 0x0101);
    POLYGEMM_UNROLL
    for (int chunk = 0; chunk < chunks; ++chunk) {
      // A tiny scale does no harm to zeros, and is the usual one for them.
      constexpr std::uint32_t magnitudes = bits == 4 ? 0x77777777 : 0x7f7f7f7f;
      const simt::Chunk codes = own.codes[chunk];
      const bool are_zeros = ((codes[0] | codes[1] | codes[2] | codes[3]) & magnitudes) == 0;
      const std::uint32_t scale = scale_in(own, chunk * step_turns / chunks);
      oddity = core::greater(oddity,
                             (are_zeros ? core::greater(scale, least_e8m0) : scale) - least_e8m0);
    }
    return oddity;
  }

  ByteSource<steps * step_bytes> source_;
  ScaleSource<Index> scales_;
  std::uint32_t scale_offsets_[atoms] = {};
  Loaded loaded_[steps][atoms] = {};
  Loaded current_[atoms] = {};  ///< Its `scales` have been through `codes_in`.
  std::uint32_t oddities_[atoms] = {};
};

}  // namespace polygemm::skinny::amd
