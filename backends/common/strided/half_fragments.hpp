// A warp's operands for the fitted loop, if their elements have 16 bits. A line may start at any
// even byte (see `core::congruent_pitch`), so each element is read by itself.
#pragma once

#include <cstdint>

#include "backends/common/strided/fragments.hpp"

namespace polygemm::strided {

/// A value of `Atom` is either an FP32, or a word with two codes that lie four terms apart.
/// For each of `Atoms` atoms of `AtomRows` rows, a lane holds `Count` values, `Step` rows apart,
/// and as many again for each further eight terms of the instruction.
template <Element E, class Atom, int Atoms, int AtomRows, int Count, int Step>
class HalfFragments {
  using Value = typename Atom::Value;
  static constexpr int groups = core::greater(Atom::terms / 8, 1);

 public:
  Value values[Atoms][groups * Count];

  POLYGEMM_DEVICE HalfFragments(simt::Shared shared, const core::StagedTile& tile, int start,
                                int row, Place own)
      : shared_(shared),
        tile_(tile),
        at_(start + (row + own.row) * tile.row_pitch + own.col * tile.k_pitch),
        own_term_(own.col) {}

  /// Reads the next step. Its terms from `terms` on become zeros.
  POLYGEMM_DEVICE void read(int terms) {
    POLYGEMM_UNROLL
    for (int group = 0; group < groups; ++group) {
      const int left = terms - own_term_ - 8 * group;
      const std::uint32_t mask = left > 4 ? ~0U : left > 0 ? 0xffffU : 0;
      POLYGEMM_UNROLL
      for (int index = 0; index < Atoms * Count; ++index) {
        const int at = at_ + 8 * group * tile_.k_pitch +
                       (index / Count * AtomRows + index % Count * Step) * tile_.row_pitch;
        values[index / Count][group * Count + index % Count] = value_at(at, mask);
      }
    }
    at_ += Atom::terms * tile_.k_pitch;
  }

 private:
  [[nodiscard]] POLYGEMM_DEVICE Value value_at(int at, std::uint32_t mask) const {
    const std::uint32_t first = shared_.load<std::uint16_t>(at);
    if constexpr (Atom::terms > 4) {
      const std::uint32_t second = shared_.load<std::uint16_t>(at + 4 * tile_.k_pitch);
      return (first + (second << 16)) & mask;
    } else {
      return widened<float, E>({static_cast<std::uint16_t>(first & mask)}).parts[0];
    }
  }

  simt::Shared shared_;
  const core::StagedTile& tile_;
  int at_;
  int own_term_;
};

}  // namespace polygemm::strided
