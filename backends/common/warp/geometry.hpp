// Where a thread block's tile lies in the matrices and in shared memory, and how the main loop is
// scheduled.
//
// A stage of shared memory holds the tile's rows of A and then of B, each `tile_k_bytes` long. The
// chunks of a row are swizzled so that rows read together fall on different banks. An atom that
// `is_opaque` needs plain rows, which are padded instead. For one that `is_sparse`, the rows of A
// are laid out as `KeptRows` says.
//
// One iteration of the loop consumes a stage in `Atom::steps` steps. It is divided into *ticks*,
// and each matrix instruction, fragment read and copy is assigned to a tick at compile time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "backends/common/simt.hpp"
#include "backends/common/warp/arguments.hpp"
#include "core/steps/portable/access.hpp"
#include "core/steps/portable/spans.hpp"

namespace polygemm::warp {

/// Spreads `count` items evenly over the ticks from `begin` up to `end`, at most one to a tick.
struct Window {
  int begin;
  int end;
  int count;

  /// The item that is due, or -1.
  [[nodiscard]] POLYGEMM_HD constexpr int item_at(int tick) const {
    if (tick < begin || tick >= end) return -1;
    const int item = core::ceil_div((tick - begin) * count, end - begin);
    return item * (end - begin) < (tick - begin + 1) * count ? item : -1;
  }
};

template <class AtomType, BlockShape Shape>
struct Geometry {
  using Atom = AtomType;
  static constexpr bool is_opaque = requires { Atom::is_opaque; };
  static constexpr bool is_sparse = requires { Atom::is_sparse; };
  static constexpr bool takes_groups = Shape.takes_groups();
  static constexpr bool fuses = !is_sparse && fuses_post_ops(Shape, Atom::element_bytes);
  static constexpr bool has_stream_k = Shape.has_stream_k;
  static constexpr int tile_m = Shape.m;
  static constexpr int tile_n = Shape.n;
  static constexpr int warps_n = Shape.warps_n;
  static constexpr int warps = Shape.warps_m * warps_n;
  static constexpr int threads = warps * simt::lanes;
  static constexpr int per_processor = Shape.per_processor;
  static constexpr int warp_m = tile_m / Shape.warps_m;
  static constexpr int warp_n = tile_n / warps_n;
  static constexpr int atoms_m = warp_m / Atom::m;
  static constexpr int atoms_n = warp_n / Atom::n;

  static constexpr int tile_k = tile_k_bytes / Atom::element_bytes;
  /// The terms by which a span narrows a tile, or zero for a kernel that takes no spans.
  static constexpr int span_step =
      !is_sparse && takes_spans(Shape, Atom::element_bytes, std::is_integral_v<typename Atom::Sum>)
          ? tile_k
          : 0;
  static constexpr int row_bytes = is_opaque ? padded_row_bytes : tile_k_bytes;
  static constexpr int a_bytes = tile_m * (is_sparse ? kept_row_bytes : row_bytes);
  static constexpr int stage_bytes = a_bytes + tile_n * row_bytes;

  static constexpr int products_per_step = atoms_m * atoms_n * Atom::parts;
  static constexpr int reads_per_step = atoms_m + atoms_n;
  static constexpr int ticks_per_step = core::greater(products_per_step, 4 * reads_per_step);
  static constexpr int ticks = Atom::steps * ticks_per_step;

  static_assert(Atom::m % 8 == 0 && Atom::n % 8 == 0, "each atom must see the same swizzle");

  /// The offset of a row's byte within a stage. Atoms of 32 rows read rows 16 apart together, so
  /// their swizzle takes one more bit.
  static POLYGEMM_HD constexpr int offset_of(int row, int byte) {
    const int swizzle = is_opaque ? 0 : (row & 7) ^ (Atom::m == 32 ? row >> 4 & 1 : 0);
    return row * row_bytes + (byte ^ swizzle * core::chunk_bytes);
  }
};

/// The rows of one operand that a thread block multiplies.
struct TileRows {
  const std::byte* data;
  int first;
  int count;

  POLYGEMM_DEVICE TileRows(const ScaledMatrix& operand, core::SplitK::Split split,
                           std::uint32_t tile)
      : data(operand.data + split.batch * operand.batch_stride_bytes +
             split.first * operand.k_stride_bytes +
             std::int64_t{tile} * operand.rows_per_tile * operand.row_stride_bytes),
        first(static_cast<int>(tile) * operand.rows_per_tile),
        count(core::lesser(operand.rows - first, operand.rows_per_tile)) {}
};

struct BlockTile {
  int batch;  ///< The matrix of D. With split-K, each split has its own.
  core::SplitK::Split split;
  int depth;
  TileRows a;
  TileRows b;
};

/// The tile with `depth` terms of `split`, or what its span leaves of them. That is none for a tile
/// which the kernel must leave alone.
template <int SpanStep>
POLYGEMM_DEVICE BlockTile tile_with(const Arguments& arguments,
                                    core::TileGrid<std::uint32_t>::Tile at,
                                    core::SplitK::Split split, int depth) {
  if constexpr (SpanStep > 0) {
    if (core::are_in_force(arguments.spans)) {
      const core::Span span =
          core::span_at(arguments.spans, at.batch, at.row * arguments.a.rows_per_tile,
                        at.col * arguments.b.rows_per_tile);
      const core::Span left = core::narrowed({split.first, split.first + depth}, span, SpanStep);
      split.first = simt::same_in_warp(left.first);
      depth = simt::same_in_warp(span.is_empty() ? 0 : left.end - left.first);
    }
  }
  return {static_cast<int>(at.batch),
          split,
          depth,
          {arguments.a, split, at.row},
          {arguments.b, split, at.col}};
}

template <int SpanStep = 0>
POLYGEMM_DEVICE BlockTile tile_at(const Arguments& arguments,
                                  core::TileGrid<std::uint32_t>::Tile at) {
  const core::SplitK& split_k = arguments.split_k;
  const core::SplitK::Split split = split_k.of_matrix(at.batch);
  return tile_with<SpanStep>(arguments, at, split,
                             split_k.count == 1
                                 ? arguments.depth
                                 : core::lesser(arguments.depth - split.first, split_k.depth));
}

template <int SpanStep = 0>
POLYGEMM_DEVICE BlockTile tile_of_block(const Arguments& arguments) {
  return tile_at<SpanStep>(
      arguments,
      arguments.grid.at(arguments.first_tile +
                        arguments.chiplets.tile_of(simt::block_index(), simt::block_count())));
}

/// Where an atom's lanes find their operands: the atom's rows of one stage.
template <class Geometry>
struct AtomRows {
  simt::Shared shared;
  int first_byte;

  [[nodiscard]] POLYGEMM_DEVICE int offset_of(int row, int byte) const {
    return first_byte + Geometry::offset_of(row, byte);
  }
  template <class T>
  [[nodiscard]] POLYGEMM_DEVICE T load(int row, int byte) const {
    return shared.load<T>(offset_of(row, byte));
  }
  [[nodiscard]] POLYGEMM_DEVICE AtomRows eight_below() const {
    return {shared, first_byte + 8 * Geometry::row_bytes};
  }
};

/// The same for a sparse A. A row has its kept values, and then a chunk for their positions, which
/// also acts as padding against bank conflicts.
template <class Geometry>
struct KeptRows {
  simt::Shared shared;
  int first_byte;

  [[nodiscard]] POLYGEMM_DEVICE int offset_of(int row, int byte) const {
    return first_byte + row * kept_row_bytes + byte;
  }
  /// Rows eight apart share their banks, so their words are permuted.
  [[nodiscard]] POLYGEMM_DEVICE int offset_of_positions(int row, int word) const {
    const int swizzle = (row >> 2 & 2) | (Geometry::Atom::m == 32 ? row >> 4 & 1 : 0);
    return offset_of(row, tile_k_bytes / 2 + 4 * (word ^ swizzle));
  }
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t positions(int row, int word) const {
    return shared.load<std::uint32_t>(offset_of_positions(row, word));
  }
};

/// Identifies one of the instructions that a tile of K issues on one atom's accumulators.
struct Turn {
  int step;
  int part;
};

/// A position in an atom's tile of accumulators.
struct Place {
  int row;
  int col;
};

}  // namespace polygemm::warp
