// Where a thread block finds the tiles of K of its activations, its weights and their scales. The
// last tile goes first, as ../wave/tile_source.hpp explains.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/hip/skinny/table.hpp"
#include "backends/hip/wave/tile_source.hpp"

namespace polygemm::skinny::amd {

/// Makes a `TileSource` count K in bytes, since the two operands differ in their elements.
template <int TileBytes>
struct InBytes {
  struct Atom {
    static constexpr int element_bytes = 1;
    static constexpr int element_bits = 8;
  };
  static constexpr int tile_k = TileBytes;
};

template <int TileBytes>
using ByteSource = wave::TileSource<InBytes<TileBytes>, false>;

inline constexpr int atom_side = simt::lanes / lane_groups;

POLYGEMM_DEVICE int lane_group() { return simt::lane() / atom_side; }

/// For each step, a lane loads the aligned word that has the scales of its own weights.
template <int Index>
class ScaleSource {
  static constexpr Instance instance = instances[Index];
  static constexpr bool folds = instance.folds();
  static constexpr int block_depth = instance.weights.block.depth;
  static constexpr int scale_bytes = folds ? 1 : sizeof(float);
  static constexpr int steps = instance.steps;
  static constexpr int tile_k = instance.tile_k();
  /// The terms between the first weights of neighbouring groups of lanes.
  static constexpr int group_terms = instance.eight_of(0, 1) * turn_terms;

 public:
  POLYGEMM_DEVICE ScaleSource(const core::BlockScales& scales, const warp::BlockTile& tile)
      : scales_(scales),
        rows_(tile.b),
        step_bytes_(folds                                ? step_depth / block_depth
                    : scales.block.depth == Block::whole ? 0
                                                         : scales.col_stride * scale_bytes),
        data_(static_cast<const std::byte*>(scales.data)),
        tiles_left_(wave::in_scalar_register((tile.depth - 1) / tile_k)),
        last_terms_(tile.depth - tiles_left_ * tile_k) {
    const int first_block = wave::in_scalar_register(block_of(rows_.first));
    if (are_present()) {
      data_ +=
          (tile.split.batch * scales.batch_stride + first_block * scales.row_stride) * scale_bytes +
          tile.split.first / step_depth * step_bytes_;
    }
  }

  /// Of the lane's word, for a row of the tile. Rows beyond the edge take that of the last one.
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t offset_of(int row) const {
    const int block = block_of(rows_.first + core::lesser(row, rows_.count - 1));
    return (block - block_of(rows_.first)) * static_cast<std::uint32_t>(scales_.row_stride) *
               scale_bytes +
           word_start();
  }

  /// A word of the last tile, with zeros beyond the end of K. It must precede any `advance`.
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t load_last(int step, std::uint32_t offset) const {
    const int terms = core::greater(last_terms_ - step * step_depth, 0);
    const int bytes = core::ceil_div(terms, block_depth) * scale_bytes - word_start();
    const auto word = simt::buffer_load<std::uint32_t>(
        buffer(tiles_left_ * steps + step, true), bytes > 0 ? offset : simt::Buffer::unbounded);
    return bytes > 0 && bytes < 4 ? word & ((1U << 8 * bytes) - 1) : word;
  }

  /// A word of the whole tile that is due. After the last, it touches no memory.
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t load(int step, std::uint32_t offset) const {
    return simt::buffer_load<std::uint32_t>(buffer(step, tiles_left_ > 0), offset);
  }

  POLYGEMM_DEVICE void advance() {
    data_ += steps * step_bytes_;
    --tiles_left_;
  }

  /// Moves the lane's first scale to the bottom of the word. An absent scale is one.
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t codes_in(std::uint32_t word) const {
    if constexpr (folds) return word >> 8 * (first_byte() % warp::word_bytes);
    return word | (are_present() ? 0 : detail::bit_cast<std::uint32_t>(1.0F));
  }

 private:
  /// Among the scales of a step.
  static POLYGEMM_DEVICE int first_byte() {
    return folds ? lane_group() * group_terms / block_depth : 0;
  }
  static POLYGEMM_DEVICE int word_start() {
    return first_byte() / warp::word_bytes * warp::word_bytes;
  }

  [[nodiscard]] POLYGEMM_DEVICE bool are_present() const {
    return folds || scales_.data != nullptr;
  }

  [[nodiscard]] POLYGEMM_DEVICE int block_of(int row) const {
    if constexpr (folds) return row;
    return scales_.block.rows == Block::whole ? 0 : row / scales_.block.rows;
  }

  /// The planner keeps the scales of a tile's rows within 31 bits of each other.
  [[nodiscard]] POLYGEMM_DEVICE simt::Buffer buffer(int step, bool is_open) const {
    return {data_ + step * step_bytes_, is_open && are_present() ? 1U << 31 : 0};
  }

  const core::BlockScales& scales_;
  const warp::TileRows& rows_;
  std::int64_t step_bytes_;
  const std::byte* data_;
  int tiles_left_;  ///< Whole tiles of K that are not yet loaded.
  int last_terms_;
};

}  // namespace polygemm::skinny::amd
