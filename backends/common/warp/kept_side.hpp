// Loads a 2:4 A and its positions through registers into `KeptRows`, for `GatherStaging`.
#pragma once

#include <cstdint>

#include "backends/common/warp/element_epilogue.hpp"
#include "backends/common/warp/global_rows.hpp"
#include "core/steps/arguments.hpp"
#include "core/steps/portable/sparse_positions.hpp"

namespace polygemm::warp {

template <class Geometry>
class KeptSide {
  static constexpr int element_bytes = Geometry::Atom::element_bytes;
  static constexpr int per_row = tile_k_bytes / 2 / core::chunk_bytes;
  static constexpr int rows_at_once = Geometry::threads / per_row;
  static constexpr int copies = Geometry::tile_m / rows_at_once;
  static constexpr int words = Geometry::tile_k / core::positions_span / 4;
  using Words = Vector<std::uint32_t, words>;
  static_assert(Geometry::tile_m <= Geometry::threads, "a thread takes one row's positions");

 public:
  POLYGEMM_DEVICE KeptSide(const Arguments& arguments, const BlockTile& tile)
      : operand_(arguments.a), rows_(tile.a) {
    rows_.data -= tile.split.first / 2 * operand_.k_stride_bytes;
    const int row = rows_.first + core::lesser(simt::thread_index(), rows_.count - 1);
    positions_ = arguments.positions + tile.split.batch * arguments.positions_batch_stride +
                 row * arguments.positions_row_stride + tile.split.first / core::positions_span;
  }

  /// `k` and `bytes` are in terms of the dense operand.
  POLYGEMM_DEVICE void load(int k, int bytes) {
    const int terms = bytes / element_bytes;
    const int kept_bytes = core::round_up(terms, core::sparse_group) / 2 * element_bytes;
    with_global_rows<element_bytes>(operand_, rows_, k / 2, kept_bytes, [&](const auto& source) {
      POLYGEMM_UNROLL
      for (int copy = 0; copy < copies; ++copy)
        kept_[copy] = source.template load<simt::Chunk>(own_row(copy), own_byte());
    });
    if (simt::thread_index() >= Geometry::tile_m) return;
    const std::byte* const from = positions_ + k / core::positions_span;
    if (terms == Geometry::tile_k) {
      held_ = core::load_global<Words>(from, 0);
      return;
    }
    held_ = {};
    POLYGEMM_UNROLL
    for (int byte = 0; byte < 4 * words; ++byte) {
      if (byte * core::positions_span < terms)
        held_.items[byte / 4] |= std::uint32_t{core::load_global<std::uint8_t>(from, byte)}
                                 << byte % 4 * 8;
    }
  }

  POLYGEMM_DEVICE void write(simt::Shared shared, int first_byte) const {
    const KeptRows<Geometry> stage{shared, first_byte};
    POLYGEMM_UNROLL
    for (int copy = 0; copy < copies; ++copy)
      shared.store(stage.offset_of(own_row(copy), own_byte()), kept_[copy]);
    if (simt::thread_index() >= Geometry::tile_m) return;
    POLYGEMM_UNROLL
    for (int word = 0; word < words; ++word) {
      shared.store(stage.offset_of_positions(simt::thread_index(), word),
                   core::with_sound_padding(held_.items[word]));
    }
  }

 private:
  /// Eight threads write together, and rows four apart give them different banks.
  static POLYGEMM_DEVICE int own_row(int copy) {
    const int index = simt::thread_index() / per_row;
    return index / 8 * 8 + index % 2 * 4 + index / 2 % 4 + copy * rows_at_once;
  }
  static POLYGEMM_DEVICE int own_byte() {
    return simt::thread_index() % per_row * core::chunk_bytes;
  }

  const ScaledMatrix& operand_;
  TileRows rows_;
  const std::byte* positions_ = nullptr;
  simt::Chunk kept_[copies] = {};
  Words held_{};
};

}  // namespace polygemm::warp
