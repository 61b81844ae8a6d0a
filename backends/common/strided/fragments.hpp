// A warp's operands for one step of the fitted loop.
#pragma once

#include "backends/common/strided/numbers.hpp"
#include "core/steps/staged_tile.hpp"

namespace polygemm::strided {

/// In a fragment of an operand, `col` is the term.
struct Place {
  int row;
  int col;
};

/// A warp's share of a tile: its first row and column, and its atoms each way.
struct Patch {
  int row;
  int col;
  int down;
  int across;
};

/// For each of `Atoms` atoms of `AtomRows` rows, a lane holds `Count` values, `Step` rows apart.
/// The registers hold only one step, so each value is replaced by the next step's once it has been
/// used, and its load then has the time of the step's other instructions.
template <Element E, class Real, int Atoms, int AtomRows, int Count, int Step>
class Fragments {
  static constexpr int parts = parts_of<E>;
  /// Then a load is followed by a conversion, and starts a whole step earlier.
  static constexpr bool widens = sizeof(RealOf<E>) < sizeof(Real);

 public:
  Real values[Atoms][parts][Count];

  /// The values are not set until they are renewed.
  POLYGEMM_DEVICE Fragments(simt::Shared shared, const core::StagedTile& tile, int start, int row,
                            Place own, bool conjugates)
      : shared_(shared),
        tile_(tile),
        at_(start + (row + own.row) * tile.row_pitch + own.col * tile.k_pitch),
        conjugates_(conjugates) {
    look_ahead(0);
  }

  /// Makes `renew` read so many terms further on.
  POLYGEMM_DEVICE void look_ahead(int terms) {
    at_ += terms * tile_.k_pitch;
    if constexpr (widens) {
      POLYGEMM_UNROLL
      for (int index = 0; index < Atoms * Count; ++index)
        ahead_[index / Count][index % Count] = shared_.load<Stored<E>>(place_of(index));
    }
  }

  POLYGEMM_DEVICE void renew(int atom) {
    POLYGEMM_UNROLL
    for (int i = 0; i < Count; ++i) {
      const auto number = widened<Real, E>(
          widens ? ahead_[atom][i] : shared_.load<Stored<E>>(place_of(atom * Count + i)),
          conjugates_);
      POLYGEMM_UNROLL
      for (int part = 0; part < parts; ++part) values[atom][part][i] = number.parts[part];
    }
  }

  /// For A, which is never conjugated. An instruction needs the same part of several rows in
  /// adjacent registers, so after a load of whole numbers they would all have to be moved.
  POLYGEMM_DEVICE void renew(int atom, int part) {
    POLYGEMM_UNROLL
    for (int i = 0; i < Count; ++i) {
      values[atom][part][i] =
          widens
              ? ahead_[atom][i].parts[part]
              : shared_.load<RealOf<E>>(place_of(atom * Count + i) + part * int{sizeof(RealOf<E>)});
    }
  }

 private:
  [[nodiscard]] POLYGEMM_DEVICE int place_of(int index) const {
    return at_ + (index / Count * AtomRows + index % Count * Step) * tile_.row_pitch;
  }

  simt::Shared shared_;
  const core::StagedTile& tile_;
  int at_;
  bool conjugates_;
  Stored<E> ahead_[Atoms][Count] = {};
};

}  // namespace polygemm::strided
