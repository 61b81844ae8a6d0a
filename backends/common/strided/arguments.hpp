// The arguments of the strided kernels. Every stride is in bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/divisor.hpp"
#include "core/steps/folded_tiles.hpp"
#include "core/steps/fused_post_ops.hpp"
#include "core/steps/multiply.hpp"
#include "core/steps/staged_tile.hpp"

namespace polygemm::strided {

/// Coordinates and tile numbers have 31 bits, and the last tile reaches past the extent.
inline constexpr std::int64_t largest_extent = (std::int64_t{1} << 31) - (1 << 16);

using core::Divisor;

inline constexpr std::uint32_t band_rows = 16;

/// Emulation needs spans in the kernels of doubles that it falls back on.
POLYGEMM_HD constexpr bool takes_spans(const core::StridedShape& shape, Element element) {
  return shape.has_tiles() && !shape.takes_lists &&
         (element == Element::f64 || element == Element::c64);
}

/// Numbers the tiles of all matrices down the columns of bands, so that those in flight together
/// cover a near-square patch of D and share their operands in cache.
struct Tiles {
  struct Tile {
    int matrix;
    int row;
    int col;
  };

  int count;
  Divisor per_matrix;
  Divisor per_band;
  Divisor whole_band_rows;
  Divisor last_band_rows;
  int whole_bands;

  [[nodiscard]] POLYGEMM_HD Tile at(int index) const {
    const int matrix = per_matrix.take_from(index);
    const int band = per_band.take_from(index);
    const int col = (band < whole_bands ? whole_band_rows : last_band_rows).take_from(index);
    return {matrix, band * whole_band_rows.value() + index, col};
  }
};

/// An operand is rows x K.
template <class Byte>
struct Strides {
  Byte* data;
  std::int64_t batch_stride;
  std::int64_t row_stride;
  std::int64_t col_stride;

  [[nodiscard]] POLYGEMM_HD Byte* at(int batch, int row, int col) const {
    return data + batch * batch_stride + row * row_stride + col * col_stride;
  }
};

struct Output {
  Strides<std::byte> d;
  Strides<const std::byte> c;
  double alpha[2];  ///< The real and the imaginary part.
  double beta[2];
  bool reads_c;
  bool is_wide;            ///< C and D have the accumulators' element, and not the operands'.
  bool conjugates;         ///< The sums are conjugated first.
  bool is_plain;           ///< D is just the sums.
  bool has_plain_columns;  ///< C and D have the operands' element, in contiguous columns.
};

/// How the fitted loop copies a tile of one operand. A *line* runs along its contiguous axis.
struct Staging {
  core::StagedTile tile;
  bool is_k_major;
  /// Its lines are contiguous, and start on multiples of 16 bytes unless its elements have 16 bits.
  bool has_chunks;
  int overhang;             ///< The most bytes by which a line starts after a multiple of 16.
  std::int64_t span_bytes;  ///< From its first element to the end of its last.
  /// The logarithms of the threads that share a line, as they copy elements or chunks.
  int element_threads_log2;
  int chunk_threads_log2;
};

POLYGEMM_HD int offset_in_chunk(const std::byte* address) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) % core::chunk_bytes);
}

/// How the tiny loop walks the elements of consecutive matrices, in the order of their addresses.
/// Any address is linear in the counts of elements, whole lines and whole matrices before it.
struct Walk {
  template <class Offset>
  struct Steps {
    Offset element;
    Offset line;
    Offset matrix;
  };

  int elements;  ///< In one matrix.
  /// 2^31 over the elements of a line and of a matrix, rounded up.
  std::uint32_t per_line;
  std::uint32_t per_matrix;
  bool is_dense;  ///< No gap lies between elements, lines or matrices.
  core::StagedTile tile;
  Steps<int> in_shared;
  Steps<std::int64_t> in_memory;
};

/// How the interleaved loop copies a tile of one operand. A *line* runs along the batch.
struct BatchStaging {
  core::StagedTile tile;
  bool has_chunks;  ///< Its lines are contiguous, and either aligned or shifted.
  bool is_shifted;  ///< See `core::has_shifted_lines`.
  Divisor chunks;   ///< Those that cover a line.
};

/// How the interleaved loop shares its matrices among its threads.
struct Neighbours {
  int matrices_log2;
  Divisor down;  ///< A matrix's threads along its rows.
  BatchStaging stagings[2];
};

/// How the vector loop adds its own splits of K.
struct Join {
  std::uint64_t* arrivals;  ///< Null if it only stores their sums.
  int splits;
  Output output;
};

/// For a kernel that takes lists.
struct Listing {
  core::MatrixLists lists;
  core::FusedPostOps post_ops;
  std::uint32_t blocks_per_range;
  int c_bytes;  ///< Of an element.
};

struct Arguments {
  Strides<const std::byte> a;
  Strides<const std::byte> b;
  int rows;
  int cols;
  int depth;
  int batch;
  /// With split-K, D has `batch` matrices for each split, of `split_depth` terms.
  Divisor per_split;
  int split_depth;
  bool conjugates_b;  ///< A conjugated A turns into this and `Output::conjugates`.
  Output output;
  core::Fit fit;
  Tiles tiles;
  Staging stagings[2];
  Neighbours neighbours;
  Walk walks[3];  ///< For A, B and D.
  Walk::Steps<std::int64_t> in_c;
  core::Predicate predicate;
  Join join;
  Listing listing;
  core::TileSpans spans;
  core::FoldedTiles folded;  ///< If only one triangle of D is stored, `tiles` numbers these slots.
};

POLYGEMM_HD bool has_half_of(const Arguments& arguments, core::StoredHalf::Of matrix) {
  return arguments.fit.half.matrix == matrix;
}

/// One thread block's share of the product.
struct Work {
  int matrix;  ///< Of D.
  int row;
  int col;
  int rows;
  int cols;
  int depth;
  const std::byte* a;
  const std::byte* b;
  int term = 0;  ///< The one at which `a` and `b` point.
};

POLYGEMM_HD Work work_at(const Arguments& arguments, Tiles::Tile tile) {
  const core::Fit& fit = arguments.fit;
  int batch = tile.matrix;
  const int first = arguments.per_split.take_from(batch) * arguments.split_depth;
  const int row = tile.row * fit.rows;
  const int col = tile.col * fit.cols;
  return {tile.matrix, row, col, core::lesser(arguments.rows - row, fit.rows),
          core::lesser(arguments.cols - col, fit.cols),
          core::lesser(arguments.depth - first, arguments.split_depth),
          arguments.a.at(batch, row, first),
          // NOLINTNEXTLINE(readability-suspicious-call-argument): B's rows are D's columns.
          arguments.b.at(batch, col, first), first};
}

POLYGEMM_HD Work work_at(const Arguments& arguments, int index) {
  return work_at(arguments, arguments.tiles.at(index));
}

}  // namespace polygemm::strided
