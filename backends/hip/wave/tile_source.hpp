// Where a thread block finds one operand's tiles in global memory.
//
// A *line* is a row of a K-major operand, or one term of all the rows of an MN-major one. Lines are
// aligned to words only. Every load goes through a buffer that ends with the tile's last line, and
// the hardware gives zeros for each word beyond that, so a tile needs no other care at the edge of
// its rows. What such rows feed is never stored.
//
// The last tile of K goes first. Only it may be partial, so the loads in the loop are all alike.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/warp/geometry.hpp"

namespace polygemm::wave {

/// For a value that the lanes share. After a division the compiler leaves it in a vector register,
/// with all that follows from it.
POLYGEMM_DEVICE int in_scalar_register(int value) { return simt::same_in_warp(simt::anew(value)); }

struct LinePlace {
  int line;
  int byte;
};

template <class Geometry, bool IsMnMajor>
class TileSource {
  static constexpr int element_bytes = Geometry::Atom::element_bytes;
  /// With 4-bit elements a *term* here is two along K, so an MN-major operand has two lines for it.
  /// Its rows are then half a byte apart, which its stride cannot say.
  static constexpr int lines_per_term = IsMnMajor && Geometry::Atom::element_bits == 4 ? 2 : 1;

 public:
  POLYGEMM_DEVICE TileSource(const warp::ScaledMatrix& operand, const warp::TileRows& rows,
                             int depth)
      : data_(rows.data + (lines_per_term == 2 ? rows.first / 2 : 0)),
        // The stride to a second term that does not exist may be less than a word.
        line_bytes_(core::round_up(
            static_cast<std::uint32_t>(IsMnMajor ? operand.k_stride_bytes / lines_per_term
                                                 : operand.row_stride_bytes),
            warp::word_bytes)),
        rows_(in_scalar_register(rows.count)),
        tiles_left_(in_scalar_register((depth - 1) / Geometry::tile_k)),
        last_terms_(depth - tiles_left_ * Geometry::tile_k) {}

  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t offset_of(LinePlace at) const {
    return at.line * line_bytes_ + at.byte;
  }

  /// A chunk of the last tile, with zeros beyond the end of K. It must precede any `advance`.
  [[nodiscard]] POLYGEMM_DEVICE simt::Chunk load_last(LinePlace at) const {
    return simt::buffer_load({data_ + tiles_left_ * step_bytes(), span_of(last_terms_)},
                             offset_of(at));
  }

  [[nodiscard]] POLYGEMM_DEVICE simt::Chunk cut(simt::Chunk chunk, LinePlace at) const {
    const int left = IsMnMajor ? (at.line < last_terms_ * lines_per_term ? core::chunk_bytes : 0)
                               : last_terms_ * element_bytes - at.byte;
    POLYGEMM_UNROLL
    for (int word = 0; word < 4; ++word) {
      const int bytes = core::greater(left - 4 * word, 0);
      chunk[word] &= bytes >= 4 ? ~0U : (1U << 8 * bytes) - 1;
    }
    return chunk;
  }

  /// The whole tile that is due. After the last it is empty, so its loads touch no memory.
  [[nodiscard]] POLYGEMM_DEVICE simt::Buffer tile() const {
    return {data_, tiles_left_ > 0 ? span_of(Geometry::tile_k) : 0};
  }

  POLYGEMM_DEVICE void advance() {
    data_ += step_bytes();
    --tiles_left_;
  }

  /// The same for a buffer that was made of `tile`, and takes its place.
  POLYGEMM_DEVICE void advance(simt::ReadyBuffer& buffer) {
    buffer.advance(step_bytes(), --tiles_left_ > 0);
  }

 private:
  [[nodiscard]] POLYGEMM_DEVICE std::int64_t step_bytes() const {
    return IsMnMajor ? std::int64_t{Geometry::tile_k} * lines_per_term * line_bytes_
                     : Geometry::tile_k * element_bytes;
  }

  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t span_of(int terms) const {
    const int length = core::ceil_div((IsMnMajor ? rows_ : terms) * element_bytes, lines_per_term);
    return offset_of({(IsMnMajor ? terms * lines_per_term : rows_) - 1,
                      core::round_up(length, warp::word_bytes)});
  }

  const std::byte* data_;
  std::uint32_t line_bytes_;
  int rows_;
  int tiles_left_;  ///< Whole tiles of K that are not yet loaded.
  int last_terms_;
};

}  // namespace polygemm::wave
